workload = static_library('workload', 'patterns.c', 'workload.c', histogram_source, include_directories: root)

wires = {
  'xport': libxportclient,
  'socket': declare_dependency(),
  'tls': dependency('openssl', version: '>= 3', required: false),
  'ring': declare_dependency(),
  'relay': declare_dependency(),
  'zeromq': dependency('libzmq', required: false),
  'mpi': dependency('ompi-c', required: false, include_type: 'system'),
  'rxd': dependency('libfabric', required: false),
}

bench_programs = [xportd, xportctl, executable('costs', 'costs.c', include_directories: root, dependencies: libxportclient)]
foreach name, needed : wires
  if needed.found()
    bench_programs += executable(
      name,
      'wires' / name + '.c',
      include_directories: root,
      link_with: workload,
      dependencies: [needed, dependency('threads')],
    )
  endif
endforeach
foreach name : ['xport', 'zeromq']
  if wires[name].found()
    bench_programs += executable(
      'feed_' + name,
      'feed.c',
      'wires' / 'feed_' + name + '.c',
      include_directories: root,
      link_with: workload,
      dependencies: wires[name],
    )
  endif
endforeach
bench_programs += [scenes, get_variable('fabric_driver', []), get_variable('fabric_provider', [])]
bench_programs += [import('fs').copyfile('wires/python.py'), get_variable('python_package', [])]
bench_programs += executable('stalls', 'stalls.c', histogram_source, dependencies: harness)
alias_target('bench', bench_programs)

test('smoke', find_program('smoke'), args: meson.project_build_root(), depends: bench_programs,
  suite: ['bench', 'root', 'plain'], timeout: 600)
