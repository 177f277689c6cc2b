net_rig = static_library(
  'net_rig',
  'crowd.c',
  'pump.c',
  'relay.c',
  'status.c',
  'wire.c',
  dependencies: [harness, link],
)

foreach name, suites : {
  'crypto': [],
  'key_file': [],
  'noise_vector': [],
  'udp_driver': ['root'],
  'congestion': ['root'],
  'dead_peers': ['root'],
  'keys': ['root'],
  'long_and_shared': ['root'],
  'paths': ['root'],
  'peers': ['root'],
  'rails': ['root'],
  'topology': ['root'],
  'cluster': ['root', 'plain', 'slow'],
}
  test(
    name,
    executable(name, name + '.c', link_with: net_rig, dependencies: [harness, crypto, drivers]),
    depends: programs,
    env: {'NOISE_VECTORS': meson.project_source_root() / '../shared/noise-vectors.json'},
    suite: ['net'] + suites,
    timeout: 600,
  )
endforeach

benchmark(
  'network',
  executable('network_bench', 'network_bench.c', link_with: net_rig, dependencies: harness),
  depends: programs,
  suite: ['net', 'root'],
  timeout: 120,
)

benchmark(
  'congestion',
  executable('congestion_bench', 'congestion_bench.c', link_with: net_rig, dependencies: harness),
  depends: programs,
  suite: ['net', 'root'],
  timeout: 120,
)
