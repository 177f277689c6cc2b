link_sources = files(
  '../../proto/packet.c',
  'bad_sources.c',
  'congestion.c',
  'handshake.c',
  'in_streams.c',
  'inspect.c',
  'link.c',
  'mesh.c',
  'mtu.c',
  'out_streams.c',
  'pairing.c',
  'path.c',
  'ranges.c',
  'receipts.c',
  'receive.c',
  'send.c',
  'session.c',
  'timers.c',
  'upkeep.c',
  'window.c',
)

link = declare_dependency(
  link_with: static_library(
    'link',
    link_sources,
    c_args: strict,
    dependencies: [crypto, daemon_base],
  ),
  include_directories: root,
)
