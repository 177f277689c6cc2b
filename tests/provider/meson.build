if not provider_needs.found()
  subdir_done()
endif

party = declare_dependency(
  link_with: static_library('party', 'party.c', dependencies: [harness, provider_needs]),
  dependencies: [harness, provider_needs],
)
provider_env = {
  'FI_PROVIDER': 'xport',
  'FI_PROVIDER_PATH': import('fs').parent(fabric_provider.full_path()),
}
hpcc_input = '-DHPCC_INPUT="@0@"'.format(meson.current_source_dir() / 'hpccinf.txt')

# Each program, and the suites that it is in besides provider.
provider_tests = {
  'failure': [],
  'largest': ['plain', 'slow'],
  'messages': [],
  'one_sided': [],
  'programs': ['plain', 'root', 'slow'],
  'waiting': ['tsan'],
}
foreach name, suites : provider_tests
  test(
    'provider ' + name,
    executable(name, name + '.c', c_args: hpcc_input, dependencies: party),
    env: provider_env,
    depends: programs + [fabric_provider],
    suite: ['provider'] + suites,
    # MPI's ranks poll, and would spoil the timing of a test beside them.
    is_parallel: name != 'programs',
    timeout: 900,
  )
endforeach

test(
  'provider matching',
  executable('matching', 'matching.c', provider_matching, dependencies: harness),
  suite: 'provider',
)
