shm = declare_dependency(
  link_with: static_library(
    'shm',
    'arena.c',
    'manners.c',
    'news.c',
    'pool.c',
    'queue.c',
    'reader.c',
    'segment.c',
    'watch.c',
    'writer.c',
    include_directories: root,
    c_args: strict,
    gnu_symbol_visibility: 'hidden',
  ),
  include_directories: root,
)
