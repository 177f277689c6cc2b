libevent = dependency('libevent_core')

# Each folder declares a dependency of its own name.
subdir('base')
subdir('config')
subdir('crypto')
subdir('link')
subdir('drivers')
subdir('net')
subdir('state')
subdir('memory')
subdir('endpoints')
subdir('flows')
subdir('feeds')
subdir('report')

clients = declare_dependency(
  link_with: static_library('clients', 'clients.c', dependencies: [feeds, report], c_args: strict),
  dependencies: [feeds, report],
)

loop = declare_dependency(
  link_with: static_library('loop', 'loop.c', dependencies: [clients, report], c_args: strict),
  dependencies: [clients, report],
)

xportd = executable(
  'xportd',
  'main.c',
  'service/boost.c',
  'service/options.c',
  'service/prepare.c',
  'service/service.c',
  dependencies: [config, control, crypto, libsystemd, loop, store],
  c_args: [strict, '-DCONFIG_PATH="@0@"'.format(config_path)],
  install: true,
  install_dir: get_option('sbindir'),
)
