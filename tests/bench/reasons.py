"""Why a rival can win. The first pattern found in a case's name gives its reason."""

REASONS = {
    r"^remote MPI": "Open MPI's TCP polls its socket within the rank. xport hands each message to a daemon on the "
    "same core, and copies it through a queue on each side.",
    r"^local MPI": "Open MPI's layers for libfabric and the provider's matching cost more than the fast box saves.",
    r"xportctl send": "The first run after a pause gets fresh memory, which the hypervisor supplies slowly. Run again "
    "at once, xport is twice as fast as netcat.",
    r"scheduled apart": "Across scheduling groups a yield hands the core over only once the caller has used its share.",
    r"beside a bulk": "A small message waits for the daemon to finish a burst, and behind it in the one UDP socket.",
    r"busy cores": "A program and its daemon must both win a core from the competing process. TCP wakes one process.",
    r"after a .* pause": "Everything has gone to sleep by then. A socket wakes one process, with one call on each "
    "side. xport rings a doorbell, goes through epoll, and between nodes wakes both daemons too.",
    r"never spinning|under epoll": "A sleeper is woken through a socket and epoll, which costs more than a socket.",
    r"^remote round trip 32": "Spinning TCP has no daemon to hand over to, and never gives its core away.",
    r"all to all of 16.* at [\d,]+/s": "Within a node, all flows earn their fast boxes in the same round. Making 56 on "
    "one core takes about 3 ms, once, and in so short a run that round is the tail.",
    r"^remote.* at [\d,]+/s|^remote.*flat out": "The daemon shares one core with all its programs, and a message waits "
    "whenever the scheduler runs one of them first. TCP does its work within the sender's call.",
    r"^remote 64 to 1.*KiB": "Sixty-four full queues outgrow the cache, and the sender's profile is led by two copies "
    "from memory: into a queue, and out of it. TCP sends within the call, while the bytes are warm.",
    r"^remote zero copy": "The programs copy nothing, but each daemon still copies between its queue and packets, on "
    "the same core.",
    r"^remote.*[kKM]i?B": "A veth passes TCP's 64 KiB segments whole, with one copy on each side. xport cuts them into "
    "packets, copies through a queue on each side too, and shares each core with a daemon.",
    r"^local.* at [\d,]+/s": "Each message wakes a process, and beyond `shm.fbox_max` the daemon too, so the cores "
    "have less to spare for catching up after a stall. A waiter that polls or yields also waits its turn, where a "
    "sleeper would be run first.",
    r"^local.*(to 64|64 to|all to all)": "Each flow has a queue of its own to poll and to keep in cache, and beyond "
    "`shm.fbox_max` the daemon copies each message once more.",
    r"^local (stream|zero copy|both ways).*[KM]iB": "Open MPI copies a large message once, from a buffer that this "
    "workload hardly changes. xport copies twice, so that the sender may go on or exit, and every cache line crosses "
    "between the cores. That costs most when they are far apart.",
}
