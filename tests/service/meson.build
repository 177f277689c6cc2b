if not is_variable('libxportclient')
  subdir_done()
endif

service_tests = {}
foreach name : ['in_step', 'settings', 'store']
  program = executable(
    name,
    name + '.c',
    dependencies: [harness, config, store],
    c_args: '-DSOURCE_ROOT="\'@0@\'"'.format(meson.project_source_root()),
  )
  service_tests += {name: program}
  test(name, program, depends: programs, suite: 'service', timeout: 600)
endforeach
test('store-users', service_tests['store'], args: '--root', suite: ['service', 'root'])
