usnic_card = declare_dependency(
  link_with: static_library(
    'card',
    'card.c',
    c_args: '-DPROVIDER_FOLDER="@0@"'.format(meson.current_build_dir()),
    dependencies: harness,
  ),
)
if not libfabric.found()
  subdir_done()
endif

# libfabric loads every *-fi.so in $FI_PROVIDER_PATH.
usnic_provider = shared_module(
  'usnic-fi',
  'domain.c',
  'endpoint.c',
  'info.c',
  'queue.c',
  'vector.c',
  gnu_symbol_visibility: 'hidden',
  include_directories: root,
  dependencies: [libfabric, dependency('threads')],
)

test(
  'usnic-misuse',
  executable('misuse', 'misuse.c', dependencies: [harness, libfabric, usnic_card]),
  depends: usnic_provider,
  suite: 'drivers',
  timeout: 300,
)
