link_sources = files(
  '../../proto/packet.c',
  'answers.c',
  'bad_sources.c',
  'congestion.c',
  'hello.c',
  'in_streams.c',
  'inspect.c',
  'letter.c',
  'link.c',
  'mesh.c',
  'mtu.c',
  'out_frames.c',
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

xxhash = dependency('libxxhash')

link = declare_dependency(
  link_with: static_library(
    'link',
    link_sources,
    c_args: strict + cc.get_supported_arguments('-mprfchw'),
    dependencies: [crypto, daemon_base, xxhash],
  ),
  dependencies: xxhash,
  include_directories: root,
)
