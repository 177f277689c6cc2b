config_path = get_option('prefix') / get_option('sysconfdir') / 'xportd.conf'

# Key files are spelled by the same rules.
config_text = declare_dependency(
  link_with: static_library('text', 'text.c', include_directories: root, c_args: strict),
)

config = declare_dependency(
  link_with: static_library(
    'config',
    'config.c',
    'dapl.c',
    'device_list.c',
    'lists.c',
    'load.c',
    'numbers.c',
    'table.c',
    'words.c',
    dependencies: [config_text, daemon_base, dependency('inih')],
    c_args: strict,
  ),
  dependencies: daemon_base,
)
