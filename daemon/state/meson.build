libsystemd = dependency('libsystemd')

store = declare_dependency(
  link_with: static_library(
    'store',
    'fd_table.c',
    'keeper.c',
    'keeper_client.c',
    'keeper_message.c',
    'keeper_sync.c',
    'socket_file.c',
    'store.c',
    'unix_socket.c',
    dependencies: [daemon_base, libevent, libsystemd],
    c_args: strict,
  ),
  dependencies: [daemon_base, libevent],
)

ledger = declare_dependency(
  link_with: static_library(
    'ledger',
    'ledger.c',
    'restore.c',
    dependencies: [control, shm, store],
    c_args: strict,
  ),
  dependencies: [shm, store],
)
