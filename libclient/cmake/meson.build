# The package finds the files from its own place, so an installed tree may be moved.
cmake_values = {
  'version': meson.project_version(),
  'libdir': get_option('prefix') / get_option('libdir'),
  'includedir': get_option('prefix') / get_option('includedir'),
  'pointer_size': cc.sizeof('void *'),
}
foreach name : ['xport-config.cmake', 'xport-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: cmake_values,
    install_dir: get_option('libdir') / 'cmake/xport',
  )
endforeach
