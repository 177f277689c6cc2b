# systemd reads lib/, whatever libdir is.
unit_dir = 'lib/systemd/system'
sysusers_dir = 'lib/sysusers.d'

sbin_xportd = get_option('prefix') / get_option('sbindir') / 'xportd'

# Each unit comes twice: for the node's own daemon, and as a template for further ones.
foreach is_template : [false, true]
  instance = is_template ? '@%i' : ''
  words = {
    'confinement': import('fs').read('confinement.in'),
    'daemon': sbin_xportd + (is_template ? ' --instance %i' : ''),
    'instance': instance,
    'key_copy': '%t/xportd' + instance + '/key',
    'title': is_template ? ' (%i)' : '',
    'xportctl': get_option('prefix') / get_option('bindir') / 'xportctl',
    'xportd': sbin_xportd,
  }
  foreach unit : ['xportd.service', 'xportd.socket', 'xport-keeper.service', 'xport-keeper.socket']
    configure_file(
      input: unit + '.in',
      output: is_template ? unit.replace('.', '@.') : unit,
      configuration: words,
      install_dir: unit_dir,
    )
  endforeach
endforeach
install_data('xport.sysusers', rename: 'xport.conf', install_dir: sysusers_dir)
if system_prefix
  meson.add_install_script('register', get_option('prefix') / sysusers_dir / 'xport.conf')
endif
