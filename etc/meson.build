sample_config = files('xportd.conf')

install_data(sample_config, install_dir: get_option('datadir') / 'doc/xport/examples')
if system_prefix or config_path.startswith(get_option('prefix') + '/')
  meson.add_install_script('install-config', sample_config, config_path)
endif
