shm_library = static_library(
  'shm',
  'arena.c',
  'copier.c',
  'copy.c',
  'wait_policy.c',
  'event_ring.c',
  'pool.c',
  'queue.c',
  'reader.c',
  'segment.c',
  'slot_table.c',
  'wakeup.c',
  'writer.c',
  include_directories: root,
  c_args: strict,
  gnu_symbol_visibility: 'hidden',
)
shm = declare_dependency(link_with: shm_library, include_directories: root)
