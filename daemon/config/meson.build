config_path = get_option('prefix') / get_option('sysconfdir') / 'xportd.conf'

config = declare_dependency(
  link_with: static_library(
    'config',
    'config.c',
    'dapl.c',
    'lists.c',
    'load.c',
    'numbers.c',
    'table.c',
    'text.c',
    'words.c',
    dependencies: [daemon_base, dependency('inih')],
    c_args: strict,
  ),
  dependencies: daemon_base,
)
