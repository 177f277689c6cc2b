# A wheel cannot count on an installed library, so it has its own, and exports none of it.
if wheel
  client = declare_dependency(
    link_with: parts,
    link_args: '-Wl,--exclude-libs,ALL',
    dependencies: protobuf_c,
    include_directories: '../../libclient',
  )
else
  client = libxportclient
endif

python_package = [
  shared_module(
    '_core',
    extension_sources,
    name_prefix: '',
    name_suffix: 'abi3.so',
    gnu_symbol_visibility: 'hidden',
    c_args: strict + ['-DPy_LIMITED_API=0x030b0000', '-DPY_SSIZE_T_CLEAN'],
    dependencies: [client, python_headers.partial_dependency(compile_args: true), dependency('threads')],
    install: true,
    install_dir: package_dir,
    install_rpath: system_prefix or wheel ? '' : get_option('prefix') / get_option('libdir'),
  ),
]

# The copies make the build folder a package that can be imported.
foreach name : ['__init__.py', '_async.py', '_core.pyi', '_values.py', '_waiting.py', 'py.typed']
  python_package += import('fs').copyfile(name)
  install_data(name, install_dir: package_dir)
endforeach
