install_man('xportctl.8', 'xportd.8', 'xportd.conf.5')

install_man('xport.7')

# Each page of section 3, and the other calls that it describes.
call_pages = {
  'addr_parse': ['addr_compare', 'addr_format', 'addr_hash', 'addr_user'],
  'addr_self': ['addr_export', 'addr_match', 'addr_pack', 'addr_unpack'],
  'fd': ['yield'],
  'flush': ['flow_state', 'reset'],
  'interrupt': [],
  'next_event': [],
  'open': ['close'],
  'pause': ['resume'],
  'publish': ['await_subscribers', 'subscribers', 'unpublish'],
  'recv': ['discard', 'peek', 'recv_batch', 'recvv'],
  'reserve': ['cancel', 'commit'],
  'send': ['sendv'],
  'strerror': [],
  'subscribe': ['addr_topic', 'subscription_state', 'unsubscribe'],
  'view': ['release'],
  'watch': ['unwatch'],
}
foreach page, others : call_pages
  install_man(f'xport_@page@.3')
  foreach call : others
    install_symlink(
      f'xport_@call@.3',
      pointing_to: f'xport_@page@.3',
      install_dir: get_option('mandir') / 'man3',
    )
  endforeach
endforeach
