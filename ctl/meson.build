histogram_source = files('output/histogram.c')
ctl_helper_sources = histogram_source + files('output/terminal.c', 'output/units.c')

xportctl = executable(
  'xportctl',
  'commands/address.c',
  'commands/bench.c',
  'commands/bench_partner.c',
  'commands/call.c',
  'commands/feed.c',
  'commands/keygen.c',
  'commands/ping.c',
  'commands/query.c',
  'commands/stats.c',
  'commands/status.c',
  'commands/stream.c',
  'main.c',
  'output/capacities.c',
  'output/endpoints.c',
  'output/feeds.c',
  'output/health.c',
  'output/json.c',
  'output/owner.c',
  'output/paths.c',
  'output/progress.c',
  'output/prometheus.c',
  'output/stuck_flows.c',
  'output/table.c',
  ctl_helper_sources,
  c_args: strict,
  # Static, so that it runs under any prefix.
  link_with: libxportclient_static,
  dependencies: [control, proto_report, dependency('json-c'), dependency('threads'), cc.find_library('resolv')],
  install: true,
)

install_data(
  'xportctl.bash',
  rename: 'xportctl',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions',
)
