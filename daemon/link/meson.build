link_sources = files(
  '../../proto/packet.c',
  'handshake/bad_sources.c',
  'handshake/initiator.c',
  'handshake/message.c',
  'handshake/responder.c',
  'handshake/session.c',
  'inspect.c',
  'link.c',
  'mesh.c',
  'paths/mtu.c',
  'paths/pairing.c',
  'paths/path.c',
  'receive.c',
  'recovery/ack_tracker.c',
  'recovery/congestion.c',
  'recovery/ranges.c',
  'recovery/window.c',
  'send.c',
  'streams/in_streams.c',
  'streams/out_frames.c',
  'streams/out_streams.c',
  'timers.c',
  'upkeep.c',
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
