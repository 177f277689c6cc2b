guest = find_program('guest')

subdir('usnic')

conformance = executable(
  'conformance',
  'beds.c',
  'conformance.c',
  c_args: '-DWITH_FABRIC=@0@'.format(libfabric.found().to_int()),
  dependencies: [harness, usnic_card],
)

# Each is a test's name, its command line and its further suites.
driver_tests = [['conformance-udp', [conformance, 'udp'], ['root']]]
driver_modules = []

if libfabric.found()
  driver_modules += [fabric_driver, usnic_provider]
  fabric_parts = executable(
    'fabric_parts',
    'fabric_parts.c',
    objects: fabric_driver.extract_objects('addresses.c', 'interface.c'),
    dependencies: [harness, libfabric],
  )
  driver_tests += [['fabric-parts', [fabric_parts], ['root']]]
  fabric_rail = executable(
    'fabric',
    'fabric.c',
    c_args: '-DFABRIC_MODULE="@0@"'.format(fabric_driver.full_path()),
    dependencies: [harness, daemon_base, usnic_card],
  )
  late = executable('late', 'late.c', dependencies: harness)
  # With xport's own provider in reach, and not the stand-in, which would keep libfabric loaded.
  late_env = ['-u', 'LD_LIBRARY_PATH', 'FI_PROVIDER_PATH=' + meson.project_build_root() / 'provider']
  driver_tests += [
    ['late-udp', [late, 'udp'], ['root', 'plain']],
    ['late-verbs', late_env + [guest.full_path(), late, 'verbs'], ['plain', 'slow']],
    ['fabric-udp', [fabric_rail, 'udp'], ['root']],
    ['fabric-usnic', [fabric_rail, 'usnic'], []],
    ['fabric-verbs', [guest.full_path(), fabric_rail, 'verbs'], ['plain', 'slow']],
    ['conformance-fabric-udp', [conformance, 'fabric-udp'], ['root']],
    ['conformance-usnic', [conformance, 'usnic'], []],
    ['conformance-usnic-polled', [conformance, 'usnic-polled'], ['plain', 'slow']],
    ['conformance-verbs', [guest.full_path(), conformance, 'verbs'], ['plain', 'slow']],
  ]
endif

if libdat.found()
  driver_modules += dapl_driver
  driver_tests += [['conformance-dapl', [guest.full_path(), conformance, 'dapl'], ['plain', 'slow']]]
endif

foreach row : driver_tests
  test(
    row[0],
    find_program('env'),
    args: row[1],
    depends: programs + driver_modules,
    suite: ['drivers'] + row[2],
    timeout: 900,
  )
endforeach

subdir('dapl')
