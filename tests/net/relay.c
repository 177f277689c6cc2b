#include "tests/net/relay.h"

#include "daemon/link/timers.h"
#include "shm/clock.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { MTU = 1500, READS_PER_TURN = 64 };

struct parcel {
	struct timer timer;
	int exit_fd;
	size_t len;
	uint8_t bytes[MTU];
};

struct direction {
	int entry_fd, exit_fd;
	uint64_t busy_until_ns, last_due_ns;
};

struct state {
	struct relay *relay;
	struct relay_shape shape;
	struct direction directions[2];
	struct timers parcels;
	_Atomic bool *is_open;
};

static int open_tun(const struct node *node)
{
	struct ifreq request = { .ifr_name = "far", .ifr_flags = IFF_TUN | IFF_NO_PI };

	node_enter_network(node);
	int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	expect(ioctl(fd, TUNSETIFF, &request), 0);
	return fd;
}

/* Returns when a packet of @len comes out, or 0 if it is lost. */
static uint64_t travel(const struct state *state, struct direction *way, size_t len)
{
	const struct relay_shape *shape = &state->shape;
	uint64_t now_ns = clock_now_ns();

	if (drand48() < shape->loss || way->busy_until_ns > now_ns + USEC(shape->queue_us))
		return 0;
	way->busy_until_ns = MAX(way->busy_until_ns, now_ns) + len * 8000 / shape->rate_mbit;

	double delay_us = state->relay->delay_us + shape->jitter_us * (2 * drand48() - 1);
	uint64_t due_ns = way->busy_until_ns + (uint64_t)(1000 * delay_us);

	if (!shape->reorders)
		due_ns = way->last_due_ns = MAX(due_ns, way->last_due_ns + 1);
	return due_ns;
}

static void take_in(struct state *state, struct direction *way)
{
	uint8_t bytes[MTU];
	ssize_t len;

	for (int i = 0; i < READS_PER_TURN && (len = read(way->entry_fd, bytes, MTU)) > 0; i++) {
		uint64_t due_ns = travel(state, way, len);

		if (!due_ns)
			continue;
		struct parcel *parcel = malloc(sizeof(*parcel));

		require(parcel && timers_add(&state->parcels, &parcel->timer), "no memory");
		parcel->exit_fd = way->exit_fd;
		parcel->len = len;
		memcpy(parcel->bytes, bytes, len);
		timers_set(&state->parcels, &parcel->timer, due_ns);
	}
}

/* Returns how long it is until the next is due. */
static uint64_t give_out(struct timers *parcels)
{
	uint64_t now_ns;

	while (timers_next_ns(parcels) <= (now_ns = clock_now_ns())) {
		struct parcel *parcel = CONTAINER_OF(parcels->heap[0], struct parcel, timer);

		/* The other device may not be up yet. */
		require(write(parcel->exit_fd, parcel->bytes, parcel->len) > 0 || errno == EIO,
			"%m");
		timers_remove(parcels, &parcel->timer);
		free(parcel);
	}
	return timers_next_ns(parcels) - now_ns;
}

static void run(void *argument)
{
	struct state *state = argument;
	int near = open_tun(state->relay->from), far = open_tun(state->relay->to);
	struct pollfd fds[] = { { near, POLLIN }, { far, POLLIN } };

	state->directions[0] = (struct direction){ near, far };
	state->directions[1] = (struct direction){ far, near };
	prctl(PR_SET_TIMERSLACK, 1000);
	setpriority(PRIO_PROCESS, 0, -10);
	*state->is_open = true;
	for (;;) {
		take_in(state, &state->directions[0]);
		take_in(state, &state->directions[1]);

		uint64_t wait_ns = give_out(&state->parcels);
		ppoll(fds, COUNT_OF(fds), &(struct timespec){ 0, (long)MIN(wait_ns, MSEC(500)) },
		      NULL);
	}
}

static void move_to_tun(struct node *node)
{
	node->address = text("10.83.0%s", strrchr(node->address, '.'));
	node_shell(node,
		   "ip addr flush dev wire && ip addr add %s/24 dev far && "
		   "ip link set far up txqueuelen 10000",
		   node->address);
	node_start(node);
}

struct relay *relay_start(struct relay_shape shape)
{
	struct relay *relay = shared_memory(sizeof(*relay));
	struct state state = { relay, shape, .is_open = shared_memory(sizeof(*state.is_open)) };

	relay->from = node_new_host();
	relay->to = node_new_host();
	relay->delay_us = shape.delay_us;
	child_start(run, &state);
	eventually(*state.is_open);
	move_to_tun(relay->from);
	move_to_tun(relay->to);
	return relay;
}
