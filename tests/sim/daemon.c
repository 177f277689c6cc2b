#include "tests/sim/daemon.h"

#include "daemon/base/log.h"
#include "daemon/clients.h"
#include "daemon/config/config.h"
#include "daemon/net/net.h"
#include "daemon/state/ledger.h"
#include "libclient/endpoint.h"
#include "tests/sim/tripwire.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

enum {
	NODES = 2,
	STORED_MAX = 128,
	/* The store's descriptors lie above all others, so that a crash can tell them apart. */
	FIRST_STORED_FD = 900,
	UNUSED_FDS_MAX = 64,
	STORES_BETWEEN_CRASHES_MAX = 400,
};

#define CLOCK_READ_NS 20

struct store {
	struct stored_fd fds[STORED_MAX];
	size_t count;
};

struct net {
	struct node *node;
};

static struct daemon {
	struct store store;
	struct net net;
	struct sockaddr_un address;
	int listener;
	struct event_base *events;
	struct clients *clients;
	uint64_t start_ns; /* while it is down */
} daemons[NODES];

static struct world *world;
static struct config config;
static pthread_t main_thread;
static sigjmp_buf landing;
static struct crash_plan plan;
static unsigned crash_count;
static const struct node *starting;

/* The C library. */

/* It moves a little at each reading, so that a spin ends. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	static uint64_t now_ns;

	if (!world || !pthread_equal(pthread_self(), main_thread))
		return (int)syscall(SYS_clock_gettime, clock, time);
	now_ns = MAX(now_ns + CLOCK_READ_NS, world->now_ns);
	*time = (struct timespec){ (time_t)(now_ns / SEC(1)), (long)(now_ns % SEC(1)) };
	return 0;
}

ssize_t getrandom(void *bytes, size_t len, unsigned flags)
{
	if (!world)
		return syscall(SYS_getrandom, bytes, len, flags);
	world->random.fill(&world->random, bytes, len);
	return (ssize_t)len;
}

/* In the world's thread only a client waits, for its daemon's answer. */
int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	if (timeout_ms < 0)
		return ppoll(fds, count, NULL, NULL);
	for (uint64_t waited_ns = 0;; waited_ns += WAIT_STEP_NS) {
		int ready = ppoll(fds, count, &(struct timespec){ 0 }, NULL);

		if (ready || waited_ns >= MSEC(timeout_ms))
			return ready;
		daemons_run(WAIT_STEP_NS);
	}
}

int epoll_wait(int epoll, struct epoll_event *events, int count, int timeout_ms)
{
	if (timeout_ms)
		daemons_run(WAIT_STEP_NS);
	return epoll_pwait(epoll, events, count, 0, NULL);
}

int usleep(useconds_t us)
{
	daemons_run(USEC(us) + WAIT_STEP_NS);
	return 0;
}

/* The store and the network. */

int store_put(struct store *store, const char *name, int fd)
{
	store_drop(store, name);
	REQUIRE(world, store->count < STORED_MAX);

	struct stored_fd *stored = &store->fds[store->count++];
	snprintf(stored->name, sizeof(stored->name), "%s", name);
	stored->fd = fcntl(fd, F_DUPFD, FIRST_STORED_FD);
	return 0;
}

void store_drop(struct store *store, const char *name)
{
	for (size_t i = 0; i < store->count; i++) {
		if (!strcmp(store->fds[i].name, name)) {
			close(store->fds[i].fd);
			store->fds[i] = store->fds[--store->count];
			return;
		}
	}
}

struct mesh *net_mesh(const struct net *net)
{
	return net->node->mesh;
}

bool net_is_local(struct net *net, const struct ip *ip)
{
	return ip_equal(ip, &net->node->ports[0].rail.info.ip);
}

struct node_addresses net_own_addresses(const struct net *net)
{
	struct node_addresses addresses = { .count = 1, .first_is_reachable = true };

	memcpy(addresses.ips[0], &net->node->ports[0].rail.info.ip, sizeof(addresses.ips[0]));
	return addresses;
}

uint64_t net_addresses_version(const struct net *net)
{
	return 1;
}

/* The linker sends the daemon's calls to the second of these. */
int real_mapping_open(struct mapping *mapping, int fd, uint64_t size,
		      uint64_t open_size) __asm__("__real_mapping_open");
int wrap_mapping_open(struct mapping *mapping, int fd, uint64_t size,
		      uint64_t open_size) __asm__("__wrap_mapping_open");

/* The first file that a daemon maps is its ledger. */
int wrap_mapping_open(struct mapping *mapping, int fd, uint64_t size, uint64_t open_size)
{
	int error = real_mapping_open(mapping, fd, size, open_size);

	if (starting && !error)
		tripwire_cover(starting->index, mapping->base, size);
	starting = NULL;
	return error;
}

/* The node's program. */

static const char *daemon_socket(const struct node *node)
{
	return daemons[node->index].address.sun_path;
}

static struct stream_host *start(struct node *node)
{
	struct daemon *daemon = &daemons[node->index];
	struct store copy = daemon->store;

	for (size_t i = 0; i < copy.count; i++)
		copy.fds[i].fd = dup(copy.fds[i].fd);
	daemon->events = event_base_new();
	starting = node;
	REQUIRE(world,
		!clients_open(&daemon->clients, &config, daemon->events, &daemon->store,
			      &(struct store_contents){ copy.fds, copy.count, daemon->listener }));
	node->id = clients_node_id(daemon->clients);
	return clients_stream_host(daemon->clients);
}

static void resume(struct node *node)
{
	struct daemon *daemon = &daemons[node->index];

	REQUIRE(world, !clients_start(daemon->clients, &daemon->net, daemon->listener, NULL));
}

/* Closes its ends of clients' connections, as its death would. Their numbers stay taken, since its
 * thread may yet close them too. */
static void stop(struct node *node)
{
	AUTO_CLOSE int null = open("/dev/null", O_RDONLY);

	/* Descriptors are given out from the lowest up. */
	for (int fd = 0, unused = 0; unused < UNUSED_FDS_MAX; fd++) {
		struct sockaddr_un address = { 0 };
		int error = getsockname(fd, (struct sockaddr *)&address,
					&(socklen_t){ sizeof(address) });

		unused = error && errno == EBADF ? unused + 1 : 0;
		if (!error && !strcmp(address.sun_path, daemon_socket(node)))
			dup2(null, fd);
	}
}

static uint64_t step(struct node *node)
{
	struct daemon *daemon = &daemons[node->index];

	event_base_loop(daemon->events, EVLOOP_NONBLOCK | EVLOOP_ONCE);

	bool worked = clients_poll(daemon->clients, world->now_ns);

	clients_wake(daemon->clients);
	if (!worked && world_chance(world, 0.2))
		worked = !clients_prepare_sleep(daemon->clients);
	return worked ? world->now_ns : NEVER;
}

static void listen_for_clients(struct daemon *daemon, unsigned index)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);

	daemon->address.sun_family = AF_UNIX;
	snprintf(daemon->address.sun_path, sizeof(daemon->address.sun_path), "node%u", index + 1);
	unlink(daemon->address.sun_path);
	REQUIRE(world, !bind(fd, (struct sockaddr *)&daemon->address, sizeof(daemon->address)) &&
			       !listen(fd, SOMAXCONN));
	daemon->listener = fcntl(fd, F_DUPFD, FIRST_STORED_FD);
}

struct world *daemons_open(uint64_t seed, struct crash_plan crashes)
{
	static const struct program program = { start, resume, stop, step };
	static const char *const settings[] = { "shm.pool_initial=64KiB", "shm.pool_step=64KiB",
						"shm.pool_max=16MiB" };

	if (!tripwire_init(&landing))
		return NULL;
	main_thread = pthread_self();
	world = world_new(seed, NODES, (struct wire){ .delay_ns = USEC(20) }, &program);
	REQUIRE(world, config_load(&config, &(struct config_sources){
						    .overrides = settings,
						    .override_count = COUNT_OF(settings) }));
	for (unsigned i = 0; i < NODES; i++) {
		daemons[i].net.node = &world->nodes[i];
		listen_for_clients(&daemons[i], i);
	}
	plan = crashes;
	tripwire_arm(plan.first_store, (seed + plan.first_store) % 2);
	return world;
}

static void bury(struct node *node)
{
	log_at(LOG_DEBUG, "node %u crashes at store %" PRIu64, node->index + 1, tripwire_count());
	node_abandon(node);
	daemons[node->index].start_ns = world->now_ns + world_between(world, USEC(10), MSEC(5));
	if (crash_count++ < plan.more)
		tripwire_arm(world_between(world, 1, STORES_BETWEEN_CRASHES_MAX),
			     world_chance(world, 0.5));
	else
		tripwire_arm(0, false);
}

/* Returns when the next daemon is due to start, or NEVER. */
static uint64_t start_due_daemons(void)
{
	uint64_t next_ns = NEVER;

	for (unsigned i = 0; i < NODES; i++) {
		if (daemons[i].start_ns <= world->now_ns)
			node_start(&world->nodes[i]);
		else
			next_ns = MIN(next_ns, daemons[i].start_ns);
		node_wake(&world->nodes[i]);
	}
	return next_ns;
}

void daemons_run(uint64_t span_ns)
{
	uint64_t end_ns = world->now_ns + span_ns;
	int tripped = sigsetjmp(landing, true);

	if (tripped)
		bury(&world->nodes[tripped - 1]);
	do {
		uint64_t next_ns = start_due_daemons();

		world_run(world, MIN(next_ns, end_ns) - world->now_ns);
	} while (world->now_ns < end_ns);
}

struct xport *daemon_attach_with(const struct node *node, uint16_t port,
				 struct xport_options options)
{
	struct xport *ep;

	options.socket_path = daemon_socket(node);

	int error = xport_open(&ep, port, &options);
	if (error)
		world_fail(world, "open: %s", xport_strerror(error));
	return ep;
}

struct xport *daemon_attach(const struct node *node, uint16_t port)
{
	return daemon_attach_with(node, port, (struct xport_options)XPORT_OPTIONS_INIT);
}

void daemon_kill_client(struct xport *ep)
{
	shutdown(ep->connection.doorbell.socket, SHUT_RDWR);
}

struct feeds *daemon_feeds(const struct node *node)
{
	return clients_report_sources(daemons[node->index].clients, NULL).feeds;
}

unsigned daemons_crash_count(void)
{
	return crash_count;
}

unsigned daemon_leftovers(const struct node *node)
{
	struct store *store = &daemons[node->index].store;
	struct ledger *ledger = NULL;
	unsigned count = 0;

	for (size_t i = 0; i < store->count; i++) {
		if (strcmp(store->fds[i].name, LEDGER_NAME) != 0)
			count++;
		else
			REQUIRE(world, !ledger_open(&ledger, store, dup(store->fds[i].fd)));
	}
	for (enum ledger_table table = 0; ledger && table < TABLE_COUNT; table++)
		for (uint32_t i = 0; i < ledger_count(ledger, table); i++)
			count += ledger_get(ledger, table, i) != NULL;
	ledger_close(ledger);
	return count;
}
