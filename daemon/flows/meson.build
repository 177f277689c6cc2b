# The two ends of a queue have no I/O, so that a simulation can host them.
queues = declare_dependency(
  link_with: static_library('queues', 'sink.c', 'source.c', dependencies: memory, c_args: strict),
  dependencies: memory,
)

flows = declare_dependency(
  link_with: static_library(
    'flows',
    'box.c',
    'detached.c',
    'flow_table.c',
    'flows.c',
    'inbound.c',
    'inspect.c',
    'loss.c',
    'offer.c',
    'outbound.c',
    'relay.c',
    'sender.c',
    'source_poll.c',
    'watcher.c',
    dependencies: [endpoints, net, queues],
    c_args: strict,
  ),
  dependencies: [endpoints, net, queues],
)
