project(
  'xport',
  'c',
  version: '0.2.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=release', 'sysconfdir=/etc'],
)

cc = meson.get_compiler('c')
root = include_directories('.')
driver_dir = get_option('prefix') / get_option('libdir') / 'xport'
# Under any other prefix, an installation touches nothing outside that prefix.
system_prefix = get_option('prefix') in ['/', '/usr', '/usr/local']

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DXPORT_VERSION="@0@"'.format(meson.project_version()),
  '-DHASH_NONFATAL_OOM=1',
  '-Wno-unused-parameter',
  '-Wno-missing-field-initializers',
  language: 'c',
)

# A build on an older system still uses this where the kernel has it.
if not cc.has_header_symbol('sys/mman.h', 'MADV_POPULATE_WRITE', args: '-D_GNU_SOURCE')
  add_project_arguments('-DMADV_POPULATE_WRITE=23', language: 'c')
endif

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

# For the product's own sources. Tests and generated code get only the warning level.
strict = cc.get_supported_arguments(
  '-Wconversion',
  '-Wno-sign-conversion',
  '-Wformat=2',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wundef',
  '-Wvla',
  '-Wwrite-strings',
)

subdir('proto')
subdir('shm')
subdir('libclient')
subdir('python')
if get_option('wheel')
  subdir_done()
endif
subdir('provider')
subdir('daemon')
subdir('ctl')
subdir('etc')
subdir('systemd')
subdir('man')
if get_option('tests')
  subdir('tests')
endif
