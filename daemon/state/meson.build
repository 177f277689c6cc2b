libsystemd = dependency('libsystemd')

store = declare_dependency(
  link_with: static_library(
    'store',
    'keeper.c',
    'keeper_client.c',
    'note.c',
    'shelf.c',
    'socket_file.c',
    'store.c',
    'systemd.c',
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
