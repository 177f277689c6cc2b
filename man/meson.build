install_man('xportctl.8', 'xportd.8', 'xportd.conf.5')
