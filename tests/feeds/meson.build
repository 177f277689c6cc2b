feed_rig = declare_dependency(
  link_with: static_library('feed_rig', 'rig.c', dependencies: pair),
  dependencies: pair,
)

foreach name : ['calls', 'chaos', 'failures', 'isolation', 'tools']
  program = executable(
    'feed_' + name,
    name + '.c',
    c_args: '-DTICKER="@0@"'.format(ticker.full_path()),
    dependencies: [feed_rig, shm],
  )
  e2e_programs += {'feed ' + name: program}
  test('feed ' + name, program, depends: programs + [ticker], suite: 'e2e', timeout: 900)
  if name == 'calls'
    test(
      'feed calls with loss',
      program,
      env: {'XPORT_TEST_LOSS': '5'},
      depends: programs,
      suite: ['e2e', 'root', 'plain', 'slow'],
      timeout: 900,
    )
  endif
endforeach

test(
  'feed gauges',
  executable('feed_gauges', 'gauges.c', dependencies: [harness, feeds]),
  suite: 'e2e',
)
