base_needs = [libevent, dependency('threads'), cc.find_library('rt')]

daemon_base = declare_dependency(
  link_with: static_library(
    'base',
    'descriptors.c',
    'ip.c',
    'jobs.c',
    'log.c',
    include_directories: root,
    dependencies: base_needs,
    c_args: strict,
  ),
  dependencies: base_needs,
  include_directories: root,
)
