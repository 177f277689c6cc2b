memory = declare_dependency(
  link_with: static_library(
    'memory',
    'limits.c',
    'pool_grant.c',
    'quota.c',
    'receive_pool.c',
    'reclaim.c',
    'segment_memory.c',
    'send_pool.c',
    'share.c',
    dependencies: [daemon_base, config, libevent, shm],
    c_args: strict,
  ),
  dependencies: [daemon_base, config, libevent, shm],
)
