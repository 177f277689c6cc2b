# The two ends of a queue have no I/O, so that a simulation can host them.
queues = declare_dependency(
  link_with: static_library('queues', 'sink.c', 'source.c', dependencies: shm, c_args: strict),
  dependencies: shm,
)

clients_needs = [queues, control, config, net, store, libevent, daemon_base]
clients = declare_dependency(
  link_with: static_library(
    'clients',
    'allotment.c',
    'box_grant.c',
    'carrier.c',
    'client.c',
    'clients.c',
    'inbound.c',
    'inbox.c',
    'inspect.c',
    'ledger.c',
    'listener.c',
    'offer.c',
    'out_slots.c',
    'outbound.c',
    'polling.c',
    'quota.c',
    'restore.c',
    'reclaim.c',
    dependencies: clients_needs,
    c_args: strict,
  ),
  dependencies: clients_needs,
)
