if libdat.found()
  test(
    'dapl-credits',
    executable(
      'credits',
      'credits.c',
      objects: dapl_driver.extract_objects('credits.c'),
      dependencies: [harness, config],
    ),
    suite: 'drivers',
    timeout: 300,
  )

  dapl_rails = executable(
    'rails',
    'connections.c',
    'rails.c',
    'rig.c',
    'transfers.c',
    objects: dapl_driver.extract_all_objects(recursive: false),
    link_args: '-Wl,--wrap=dat_evd_create,--wrap=dat_ep_disconnect,--wrap=dat_ep_free',
    dependencies: [harness, config, libdat],
  )
  test(
    'dapl-rails',
    guest,
    args: [
      'env',
      'DAT_OVERRIDE=' + meson.current_source_dir() / 'dat.conf',
      'DAPL_SCM_NETDEV=d0',
      dapl_rails,
    ],
    suite: ['drivers', 'plain', 'slow'],
    timeout: 900,
  )
endif
