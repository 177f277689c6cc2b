subdir('harness')

pair = declare_dependency(
  link_with: static_library('pair', 'pair.c', dependencies: harness),
  dependencies: harness,
)

add_languages('cpp', native: false)
cxx_client = executable(
  'cxx_client',
  'cxx_client.cpp',
  cpp_args: ['-std=c++11', '-Wpedantic'],
  dependencies: libxportclient,
)
count_allocations = shared_module(
  'count_allocations',
  'count_allocations.c',
  override_options: 'b_sanitize=none',
)

helpers = [cxx_client, count_allocations, pingpong, echo_server, kv_client, kv_server]
helper_paths = [
  '-DCXX_CLIENT="@0@"'.format(cxx_client.full_path()),
  '-DCOUNT_ALLOCATIONS="@0@"'.format(count_allocations.full_path()),
  '-DPINGPONG="@0@"'.format(pingpong.full_path()),
  '-DKV_CLIENT="@0@"'.format(kv_client.full_path()),
  '-DKV_SERVER="@0@"'.format(kv_server.full_path()),
  '-DECHO_SERVER="@0@"'.format(echo_server.full_path()),
]

# Each program, and the suites that it is in besides e2e.
e2e_tests = {
  'addresses': [],
  'bad_input': [],
  'callers': ['root'],
  'boxes': [],
  'calls': [],
  'chaos': ['long'],
  'delivery': [],
  'events': [],
  'examples': [],
  'failure': [],
  'footprint': ['plain'],
  'handover': [],
  'interrupts': ['tsan'],
  'isolation': [],
  'key_value': [],
  'largest': ['plain', 'slow'],
  'limits': ['root', 'plain', 'slow'],
  'loss': ['slow'],
  'lost_store': ['long'],
  'manners': [],
  'model': [],
  'pauses': [],
  'permissions': ['root'],
  'quotas': [],
  'restart': [],
  'sandbox': ['root'],
  'soak': ['root', 'plain'],
  'stalls': ['long'],
  'threads': ['tsan'],
  'thrift': ['plain'],
  'timing': [],
  'unaided': [],
  'watches': [],
}
also_with_loss = ['delivery', 'failure', 'handover', 'largest', 'restart']

e2e_programs = {}
foreach name, suites : e2e_tests
  program = executable(name, name + '.c', c_args: helper_paths, dependencies: [pair, shm])
  e2e_programs += {name: program}
  test(name, program, depends: programs + helpers, suite: ['e2e'] + suites, timeout: 900)
  if name in also_with_loss
    test(
      name + ' with loss',
      program,
      env: {'XPORT_TEST_LOSS': '5'},
      depends: programs,
      suite: ['e2e', 'root', 'plain', 'slow'],
      timeout: 900,
    )
  endif
endforeach

test('manuals', find_program('manuals'), suite: ['e2e', 'plain'])
