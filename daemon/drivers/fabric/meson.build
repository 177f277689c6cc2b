libfabric = dependency('libfabric', version: '>= 1.17', required: get_option('fabric'))
if libfabric.found()
  fabric_driver = shared_module(
    'fabric',
    'addresses.c',
    'completions.c',
    'device.c',
    'endpoint.c',
    'interface.c',
    'module.c',
    'pool.c',
    'provider.c',
    name_prefix: '',
    gnu_symbol_visibility: 'hidden',
    c_args: strict,
    dependencies: [daemon_base, libfabric, dependency('threads')],
    install: true,
    install_dir: driver_dir,
  )
endif
