report = declare_dependency(
  link_with: static_library(
    'report',
    'endpoints.c',
    'feeds.c',
    'network.c',
    'peers.c',
    'report.c',
    'users.c',
    'writer.c',
    dependencies: [feeds, flows, proto_report],
    c_args: strict,
  ),
  dependencies: [feeds, flows, proto_report],
)
