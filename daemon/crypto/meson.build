libcrypto = dependency('libcrypto', version: '>= 3.0')
ipsec_mb = cc.find_library(
  'IPSec_MB',
  has_headers: 'intel-ipsec-mb.h',
  required: get_option('ipsec_mb'),
)

crypto_sources = files('aead.c', 'key.c', 'key_access.c', 'libcrypto.c', 'noise.c')
crypto_args = []
if ipsec_mb.found()
  crypto_sources += files('ipsec_mb.c')
  # Without LINUX the header does not align the key tables.
  crypto_args += ['-DHAVE_IPSEC_MB', '-DLINUX']
endif

crypto = declare_dependency(
  link_with: static_library(
    'xportcrypto',
    crypto_sources,
    include_directories: root,
    c_args: strict + crypto_args,
    dependencies: [config_text, libcrypto, ipsec_mb],
  ),
  include_directories: root,
)
