net = declare_dependency(
  link_with: static_library(
    'net',
    'addresses.c',
    'devices.c',
    'discovery.c',
    'hardware.c',
    'interfaces.c',
    'net.c',
    'own_addresses.c',
    'policy.c',
    'poller.c',
    'rdma_ports.c',
    c_args: strict,
    dependencies: [crypto, drivers, libevent, get_variable('link', [])],
  ),
  include_directories: root,
)
