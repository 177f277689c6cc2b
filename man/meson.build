install_man('xportd.8', 'xportd.conf.5')
