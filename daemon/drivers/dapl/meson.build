libdat = cc.find_library('dat2', has_headers: 'dat2/udat.h', required: get_option('dapl'))
if libdat.found()
  dapl_driver = shared_module(
    'dapl',
    'adapter.c',
    'connection.c',
    'credits.c',
    'dispatcher.c',
    'doorbell.c',
    'memory.c',
    'peer.c',
    'progress.c',
    'receive.c',
    'registry.c',
    'send.c',
    'worker.c',
    name_prefix: '',
    gnu_symbol_visibility: 'hidden',
    c_args: strict,
    dependencies: [daemon_base, libdat, dependency('dl'), dependency('threads')],
    install: true,
    install_dir: driver_dir,
  )
endif
