# systemd reads lib/, whatever libdir is.
unit_dir = 'lib/systemd/system'
sysusers_dir = 'lib/sysusers.d'

configure_file(
  input: 'xportd.service.in',
  output: 'xportd.service',
  configuration: {
    'xportd': get_option('prefix') / get_option('sbindir') / 'xportd',
    'xportctl': get_option('prefix') / get_option('bindir') / 'xportctl',
  },
  install_dir: unit_dir,
)
install_data('xportd.socket', install_dir: unit_dir)
install_data('xport.sysusers', rename: 'xport.conf', install_dir: sysusers_dir)
if system_prefix
  meson.add_install_script('register', get_option('prefix') / sysusers_dir / 'xport.conf')
endif
