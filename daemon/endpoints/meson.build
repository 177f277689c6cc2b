endpoints = declare_dependency(
  link_with: static_library(
    'endpoints',
    'access.c',
    'attach.c',
    'channel.c',
    'client_socket.c',
    'connection.c',
    'endpoint.c',
    'listener.c',
    'ports.c',
    'request_queue.c',
    dependencies: [control, ledger, memory],
    c_args: strict,
  ),
  dependencies: [control, ledger, memory],
)
