wheel = get_option('wheel')
python_feature = get_option('python').disable_auto_if(meson.is_cross_build())
python_required = wheel or python_feature.enabled()
python = import('python').find_installation(required: wheel ? true : python_feature, pure: false)

# The buffer protocol joined the stable ABI in 3.11.
python_headers = dependency('', required: false)
if python.found()
  python_headers = python.dependency(version: '>= 3.11', required: python_required, include_type: 'system')
endif
if not python_headers.found()
  subdir_done()
endif

package_dir = python.get_install_dir(subdir: 'xport')
if get_option('prefix') == '/usr/local' and get_option('python.platlibdir') == '' and not wheel
  # On Debian, Meson picks a folder under /usr/local that Python does not search.
  searched = run_command(python, '-c', 'import sysconfig; print(sysconfig.get_path("platlib"))', check: true)
  if searched.stdout().startswith('/usr/local/')
    package_dir = searched.stdout().strip() / 'xport'
  endif
endif

extension_sources = files(
  'extension/address.c',
  'extension/arguments.c',
  'extension/endpoint.c',
  'extension/feed.c',
  'extension/fork_copy.c',
  'extension/handle.c',
  'extension/loan.c',
  'extension/module.c',
  'extension/peers.c',
  'extension/receive.c',
  'extension/send.c',
  'extension/signals.c',
  'extension/values.c',
)
subdir('xport')
