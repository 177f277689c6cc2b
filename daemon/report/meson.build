report = declare_dependency(
  link_with: static_library(
    'report',
    'endpoints.c',
    'network.c',
    'peers.c',
    'report.c',
    dependencies: proto_report,
    c_args: strict,
  ),
  dependencies: [daemon_base, proto_report],
)
