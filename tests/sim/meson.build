simulation = declare_dependency(
  link_with: static_library('simulation', 'flows.c', 'wires.c', 'world.c', dependencies: link),
  dependencies: [link, crypto, daemon_base, cc.find_library('m')],
)

chaos = executable('sim-chaos', 'chaos.c', dependencies: simulation)
test('chaos', chaos, args: ['1', '2000'], suite: 'sim', timeout: 600)
