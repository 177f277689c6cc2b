test(
  'units',
  executable('ctl-units', 'units.c', ctl_helper_sources, include_directories: root, dependencies: check),
  suite: 'ctl',
  timeout: 120,
)

roots = [
  '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  '-DBUILD_ROOT="@0@"'.format(meson.project_build_root()),
]
foreach name, suites : {'usage': [], 'streams': [], 'reports': [], 'privileged': ['root']}
  test(
    name,
    executable('ctl-' + name, name + '.c', c_args: roots, dependencies: [harness, proto_report]),
    depends: programs,
    suite: ['ctl'] + suites,
    timeout: 600,
  )
endforeach
