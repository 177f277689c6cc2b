simulation = declare_dependency(
  link_with: static_library(
    'simulation',
    'flows.c',
    'queue_memory.c',
    'ring_memory.c',
    'wires.c',
    'world.c',
    dependencies: link,
  ),
  dependencies: [link, queues, crypto, daemon_base, cc.find_library('m')],
)

chaos = executable('sim-chaos', 'chaos.c', dependencies: simulation)
test('chaos', chaos, args: ['1', '2000'], suite: 'sim', timeout: 600)
# A slow path whose size probes outran its pacing rate.
test('chaos with slow probes', chaos, args: ['53916', '1'], suite: 'sim')

crash = executable(
  'sim-crash',
  'crash.c',
  'crash_feed.c',
  'crash_flows.c',
  'daemon.c',
  'tripwire.c',
  link_args: '-Wl,--wrap=mapping_open',
  dependencies: [simulation, clients, libxportclient],
)
test('crash', crash, args: ['101', '60'], suite: ['sim', 'plain'], timeout: 600)

turns = executable(
  'sim-turns',
  'daemon.c',
  'tripwire.c',
  'turns.c',
  link_args: '-Wl,--wrap=mapping_open',
  dependencies: [simulation, clients, libxportclient],
)
test('turns', turns, suite: ['sim', 'plain'], timeout: 600)

scenes = executable(
  'sim-scenes',
  'congestion_test.c',
  'cubic.c',
  'links_test.c',
  'parts_test.c',
  'paths_test.c',
  'scale_test.c',
  'scene.c',
  'security_test.c',
  'sharing_test.c',
  dependencies: [simulation, check],
)
foreach name : ['parts', 'links', 'paths', 'security', 'congestion', 'sharing', 'scale']
  test(
    name,
    scenes,
    env: {'CK_RUN_CASE': name},
    suite: name in ['congestion', 'sharing', 'scale'] ? ['sim', 'plain', 'slow'] : 'sim',
    timeout: 600,
  )
endforeach

if get_option('fuzz')
  fuzz_packet = executable(
    'fuzz_packet',
    'fuzz_packet.c',
    link_args: '-fsanitize=fuzzer',
    dependencies: simulation,
  )
  test('packet', fuzz_packet, args: ['-max_total_time=10', '-max_len=600'], suite: 'fuzz', timeout: 120)
endif
