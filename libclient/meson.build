version_script = meson.current_source_dir() / 'libxportclient.map'

# The library's own objects, for the two libraries below and for tests that reach inside.
libclient_objects = static_library(
  'client',
  'addr.c',
  'base/attachment.c',
  'base/box.c',
  'base/connection.c',
  'base/events.c',
  'base/names.c',
  'blocking.c',
  'endpoint.c',
  'error.c',
  'feed/feeds.c',
  'feed/publication.c',
  'feed/slots.c',
  'feed/subscription.c',
  'feeds.c',
  'flush.c',
  'peers.c',
  'receive/in_box.c',
  'receive/inflow.c',
  'receive/receiver.c',
  'recv.c',
  'send.c',
  'send/copier.c',
  'send/destination.c',
  'send/failures.c',
  'send/out_box.c',
  'send/outflow.c',
  'send/refusal.c',
  'send/room.c',
  'send/sender.c',
  'send/watch.c',
  'wait/descriptor.c',
  'wait/lock.c',
  'wait/waiter.c',
  c_args: strict + cc.get_supported_arguments('-fno-semantic-interposition', '-mprfchw'),
  dependencies: [shm, control],
)
parts = [libclient_objects, shm_library, control_library, control_pb_library]
if get_option('wheel')
  subdir_done()
endif

shared = shared_library(
  'xportclient',
  link_whole: parts,
  link_args: '-Wl,--version-script=' + version_script,
  link_depends: version_script,
  dependencies: [protobuf_c, dependency('threads')],
  version: '1.0.0',
  install: true,
)

# One object with the inner names made local, or they would clash with a program's own.
objects = []
foreach part : parts
  objects += part.extract_all_objects(recursive: false)
endforeach
merged = custom_target(
  input: objects,
  output: 'merged.o',
  command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@', '@INPUT@'],
)
sealed = custom_target(
  input: merged,
  output: 'xportclient.o',
  command: [find_program('objcopy'), '--wildcard', '--keep-global-symbol=xport_*', '@INPUT@', '@OUTPUT@'],
)
libxportclient_static = static_library('xportclient', sealed, install: true)

install_headers('xport.h')
import('pkgconfig').generate(
  shared,
  name: 'xportclient',
  description: 'Reliable, ordered messages between processes',
  requires_private: protobuf_c,
  libraries_private: ['-pthread'],
)
subdir('cmake')

libxportclient = declare_dependency(link_with: shared, include_directories: [root, '.'])

subdir('examples')
