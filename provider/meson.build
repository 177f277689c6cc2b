provider_needs = dependency('libfabric', version: '>= 1.17', required: get_option('provider'))
if not provider_needs.found()
  subdir_done()
endif

# Tested by itself as well.
provider_matching = files('match/index.c', 'match/posted.c', 'match/unexpected.c')

# A small message passes through several of the files, and its fields through memory. Calls, and
# vector loads of fields that were just stored one by one, would double its cost.
whole_program = cc.get_id() == 'gcc' ? ['-flto', '-flto-partition=one'] : []
tuning = whole_program + cc.get_supported_arguments('-fno-plt', '-fno-tree-slp-vectorize')

release = meson.project_version().split('.')
fabric_provider = shared_module(
  'xport-fi',
  'provider.c',
  'api/atomic.c',
  'api/domain.c',
  'api/endpoint.c',
  'api/info.c',
  'api/messages.c',
  'api/rma.c',
  'base/arithmetic.c',
  'base/attach.c',
  'base/buffers.c',
  'base/log.c',
  'base/name.c',
  'base/unsupported.c',
  provider_matching,
  'resources/av.c',
  'resources/counter.c',
  'resources/cq.c',
  'resources/eq.c',
  'resources/progress.c',
  'resources/region.c',
  'resources/waiter.c',
  'transfer/failure.c',
  'transfer/inbox.c',
  'transfer/initiator.c',
  'transfer/op.c',
  'transfer/outbox.c',
  'transfer/peer.c',
  'transfer/probe.c',
  'transfer/receive.c',
  'transfer/report.c',
  'transfer/send.c',
  'transfer/target.c',
  c_args: strict + tuning + ['-DXPORT_MAJOR=' + release[0], '-DXPORT_MINOR=' + release[1]],
  link_args: whole_program,
  gnu_symbol_visibility: 'hidden',
  dependencies: [libxportclient, provider_needs, dependency('threads')],
  install: true,
  install_dir: get_option('libdir') / 'libfabric',
  install_rpath: system_prefix ? '' : '$ORIGIN/..',
)
install_man('../man/fi_xport.7')
