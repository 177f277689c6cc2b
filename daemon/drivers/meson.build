drivers = declare_dependency(
  link_with: static_library(
    'drivers',
    'loader.c',
    'udp/connected.c',
    'udp/inbox.c',
    'udp/outbox.c',
    'udp/routes.c',
    'udp/routing.c',
    'udp/socket.c',
    'udp/udp.c',
    c_args: strict + ['-DDRIVER_DIR="@0@"'.format(driver_dir)],
    dependencies: [daemon_base, dependency('dl')],
  ),
  dependencies: daemon_base,
)

# A hardware driver's folder checks its own feature, and builds NAME.so in driver_dir.
subdir('fabric')
subdir('dapl')
