report = declare_dependency(
  link_with: static_library(
    'report',
    'endpoints.c',
    'network.c',
    'peers.c',
    'report.c',
    'users.c',
    'writer.c',
    dependencies: [flows, proto_report],
    c_args: strict,
  ),
  dependencies: [flows, proto_report],
)
