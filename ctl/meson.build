histogram_source = files('histogram.c')
ctl_helper_sources = histogram_source + files('terminal.c', 'units.c')

xportctl = executable(
  'xportctl',
  'address.c',
  'bench.c',
  'bench_partner.c',
  'call.c',
  'json.c',
  'keygen.c',
  'main.c',
  'owner.c',
  'paths.c',
  'ping.c',
  'progress.c',
  'prometheus.c',
  'query.c',
  'stats.c',
  'status.c',
  'stream.c',
  'table.c',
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
