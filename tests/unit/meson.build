test(
  'shm',
  executable(
    'shm',
    'copy.c',
    'log.c',
    'main.c',
    'event_ring.c',
    'pool.c',
    'queue.c',
    'refusals.c',
    'wait_policy.c',
    link_with: libclient_objects,
    dependencies: [check, shm, dependency('threads')],
  ),
  suite: ['unit', 'tsan'],
  timeout: 300,
)
