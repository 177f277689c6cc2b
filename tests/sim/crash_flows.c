#include "tests/sim/crash_flows.h"

#include "tests/sim/crash_message.h"

#include <errno.h>
#include <stdio.h>

enum { SENDERS_MAX = 5, RECEIVERS = 3, FIRST_PORT = 7000, MESSAGE_BYTES_MAX = 300000 };

struct label {
	uint32_t sender, number;
};

struct receiver {
	struct node *node;
	struct xport *ep;
	uint64_t opens_ns, reads_ns;
	uint32_t awaited;
};

struct sender {
	struct node *node;
	struct xport *ep;
	struct xport_addr to;
	uint64_t sends_ns, pause_ns;
	uint32_t count, len_max;
	bool flushes; /* else it closes with its messages still on their way */
	bool is_done;
	uint32_t sent, received;
};

static struct world *world;
static struct receiver receivers[RECEIVERS];
static struct sender senders[SENDERS_MAX];
static unsigned sender_count;
static uint64_t steps;

static size_t fill(uint8_t *message, struct label label)
{
	return message_fill(message, &label, sizeof(label), label.number,
			    senders[label.sender].len_max);
}

static void make_up_flows(struct world *in)
{
	world = in;
	for (struct receiver *receiver = receivers; receiver < receivers + RECEIVERS; receiver++) {
		receiver->node = &world->nodes[world_below(world, world->node_count)];
		receiver->opens_ns = world->now_ns + world_between(world, 1, MSEC(3));
		receiver->reads_ns = receiver->opens_ns + world_between(world, 1, MSEC(10));
	}
	sender_count = 1 + world_below(world, SENDERS_MAX);
	for (struct sender *sender = senders; sender < senders + sender_count; sender++) {
		unsigned to = world_below(world, RECEIVERS);

		sender->node = &world->nodes[world_below(world, world->node_count)];
		sender->to.port = FIRST_PORT + to;
		memcpy(sender->to.node, &receivers[to].node->ports[0].rail.info.ip,
		       sizeof(sender->to.node));
		sender->len_max = world_between(world, 1, MESSAGE_BYTES_MAX);
		sender->count = world_between(
			world, 1, MIN(200, 2 + 2 * MESSAGE_BYTES_MAX / sender->len_max));
		sender->pause_ns = world_between(world, 1, USEC(200));
		sender->flushes = world_chance(world, 0.5);
		receivers[to].awaited += sender->count;
	}
}

static void send_some(struct sender *sender)
{
	static uint8_t message[sizeof(struct label) + MESSAGE_BYTES_MAX];
	int error = 0;

	sender->ep = sender->ep ?: daemon_attach(sender->node, 0);
	while (!error && sender->sent < sender->count && sender->sends_ns <= world->now_ns) {
		size_t len = fill(message, (struct label){ sender - senders, sender->sent });

		error = xport_send(sender->ep, &sender->to, message, len, 0);
		sender->sent += !error;
		steps += !error;
		if (sender->pause_ns > USEC(10))
			sender->sends_ns = world->now_ns + sender->pause_ns;
	}
	if (!error && sender->sent == sender->count && sender->flushes)
		error = xport_flush(sender->ep, NULL, 0);
	if (error && error != -EAGAIN)
		world_fail(world, "sender %td: %s", sender - senders, xport_strerror(error));
	sender->is_done = !error && sender->sent == sender->count;
	if (sender->is_done)
		xport_close(sender->ep);
}

static void receive_some(struct receiver *receiver)
{
	static uint8_t message[sizeof(struct label) + MESSAGE_BYTES_MAX], wanted[sizeof(message)];
	struct label label;
	ssize_t len = -EAGAIN;

	receiver->ep =
		receiver->ep ?: daemon_attach(receiver->node, FIRST_PORT + receiver - receivers);
	while (receiver->reads_ns <= world->now_ns &&
	       (len = xport_recv(receiver->ep, NULL, message, sizeof(message), 0)) >= 0) {
		steps++;
		memcpy(&label, message, sizeof(label));
		REQUIRE(world, receiver->awaited-- && label.sender < sender_count);
		REQUIRE(world, label.number == senders[label.sender].received++);
		REQUIRE(world, (size_t)len == fill(wanted, label) && !memcmp(message, wanted, len));
	}
	if (len != -EAGAIN)
		world_fail(world, "receiver %td: %s", receiver - receivers,
			   xport_strerror((int)len));
}

static bool run_clients(void)
{
	bool is_busy = false;

	for (struct receiver *receiver = receivers; receiver < receivers + RECEIVERS; receiver++) {
		if (receiver->opens_ns <= world->now_ns)
			receive_some(receiver);
		is_busy |= receiver->awaited || !receiver->ep;
	}
	for (struct sender *sender = senders; sender < senders + sender_count; sender++) {
		if (!sender->is_done)
			send_some(sender);
		is_busy |= !sender->is_done;
	}
	return is_busy;
}

static void print_senders(void)
{
	for (const struct sender *sender = senders; sender < senders + sender_count; sender++)
		fprintf(stderr, "node %u to node %u port %u: %u of %u sent, %u received; %s\n",
			sender->node->index + 1,
			receivers[sender->to.port - FIRST_PORT].node->index + 1, sender->to.port,
			sender->sent, sender->count, sender->received,
			!sender->is_done  ? "open"
			: sender->flushes ? "flushed and closed"
					  : "closed");
}

static void close_receivers(void)
{
	for (struct receiver *receiver = receivers; receiver < receivers + RECEIVERS; receiver++)
		xport_close(receiver->ep);
}

const struct clients_script crash_flows = { make_up_flows, run_clients, print_senders,
					    close_receivers, &steps };
