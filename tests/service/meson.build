service_tests = {}
foreach name : ['daemon', 'in_step', 'key_access', 'never_waits', 'old_files', 'settings', 'store']
  program = executable(
    name,
    name + '.c',
    dependencies: [harness, config, crypto, proto_report, store],
    c_args: '-DSOURCE_ROOT="\'@0@\'"'.format(meson.project_source_root()),
  )
  service_tests += {name: program}
  suites = name == 'key_access' ? ['service', 'root'] : 'service'
  test(name, program, depends: programs, suite: suites, timeout: 600)
endforeach
test('store-users', service_tests['store'], args: '--root', suite: ['service', 'root'])

crowd = executable('crowd', 'crowd.c', dependencies: harness)
foreach name : ['unit', 'packages', 'clone']
  test(
    name,
    find_program('in-box'),
    args: [name, meson.project_build_root()],
    depends: [programs, crowd],
    suite: ['service', 'root', 'plain', 'slow'],
    timeout: 1800,
  )
endforeach
