/* The clients for the figures of cost and scale. One process holds every endpoint, on whichever
 * node's socket. At each step it prints a number and waits for a line, so that the driver can look
 * at the processes or restart a daemon. */
#include "libclient/xport.h"
#include "tests/bench/bench.h"

enum { PATIENCE_MS = 60000, SETTLE_MS = 10, FIRST_MESSAGES = 16, CLUSTER_MESSAGES = 20 };

struct member {
	struct xport *ep;
	struct xport_addr addr; /* as any node can name it */
};

struct note {
	uint64_t origin, sequence;
	char padding[1000];
};

static void step(uint64_t number)
{
	printf("%llu\n", (unsigned long long)number);
	fflush(stdout);
	MUST(getchar() == '\n');
}

static struct member join(size_t node)
{
	struct xport_options options = XPORT_OPTIONS_INIT;
	char socket[32], host[32], text[XPORT_ADDR_TEXT_MAX];
	struct member member;

	snprintf(socket, sizeof(socket), "xportd%zu.sock", node);
	snprintf(host, sizeof(host), "HOST%zu", node);
	options.socket_path = socket;
	options.connect_timeout_ms = PATIENCE_MS;
	MUST(!xport_open(&member.ep, 0, &options) && !xport_addr_self(member.ep, &member.addr));
	snprintf(text, sizeof(text), "%s:%u", setting(host), member.addr.port);
	MUST(!xport_addr_parse(&member.addr, text));
	return member;
}

/* Spreads them over the nodes in turn. */
static struct member *join_many(size_t count)
{
	struct member *members = zeroed(count, sizeof(*members));

	for (size_t i = 0; i < count; i++)
		members[i] = join(i % setting_number("NODES"));
	return members;
}

static void leave_all(struct member *members, size_t count)
{
	for (size_t i = 0; i < count; i++)
		xport_close(members[i].ep);
	free(members);
}

static void tell(const struct member *from, const struct xport_addr *to, uint64_t number)
{
	MUST(!xport_send(from->ep, to, &number, sizeof(number), PATIENCE_MS));
}

static uint64_t hear(const struct member *member, struct xport_addr *from)
{
	uint64_t number;

	MUST(xport_recv(member->ep, from, &number, sizeof(number), PATIENCE_MS) == sizeof(number));
	return number;
}

static void tell_next(const struct member *members, size_t count)
{
	for (size_t i = 0; i < count; i++)
		tell(&members[i], &members[(i + 1) % count].addr, i);
}

static void hear_previous(const struct member *members, size_t count)
{
	for (size_t i = 0; i < count; i++)
		MUST(hear(&members[(i + 1) % count], NULL) == i);
}

/* Steps: the time from an open to its first message's arrival, and that of the next messages. */
static void first_messages(size_t count)
{
	struct member receiver = join(setting_number("NODES") - 1);

	for (size_t round = 0; round < count; round++) {
		uint64_t start_ns = now_ns(), first_ns = 0;
		struct member sender = join(0);

		for (uint64_t i = 0; i < FIRST_MESSAGES; i++) {
			tell(&sender, &receiver.addr, i);
			MUST(hear(&receiver, NULL) == i);
			first_ns = first_ns ?: now_ns();
		}

		uint64_t each_ns = (now_ns() - first_ns) / (FIRST_MESSAGES - 1);
		xport_close(sender.ep);
		step(first_ns - start_ns);
		step(each_ns);
	}
	xport_close(receiver.ep);
}

/* Steps: before; the time to open all; after each has passed a message; after each has sent
 * another; and the clock once those have arrived. */
static void ring(size_t count)
{
	step(0);
	uint64_t start_ns = now_ns();
	struct member *members = join_many(count);
	step(now_ns() - start_ns);
	tell_next(members, count);
	hear_previous(members, count);
	step(0);
	tell_next(members, count);
	step(0);
	hear_previous(members, count);
	step(now_ns());
	leave_all(members, count);
}

/* Steps: the time for one endpoint to answer each of the others, the first time and the second. */
static void serve(size_t count)
{
	struct member server = join(0), *clients = join_many(count);

	for (int round = 0; round < 2; round++) {
		uint64_t start_ns = now_ns();
		struct xport_addr from;

		for (size_t i = 0; i < count; i++)
			tell(&clients[i], &server.addr, i);
		for (size_t i = 0; i < count; i++) {
			uint64_t number = hear(&server, &from);

			tell(&server, &from, number);
		}
		for (size_t i = 0; i < count; i++)
			MUST(hear(&clients[i], NULL) == i);
		step(now_ns() - start_ns);
	}
	leave_all(clients, count);
	xport_close(server.ep);
}

/* Steps: before; with 1 MiB waiting for each of @count endpoints; and once that has been read. */
static void burst(size_t count)
{
	struct member sender = join(0), *receivers = join_many(count);
	static char out[MIB(1)], in[MIB(1)];

	memset(out, 1, sizeof(out));
	memset(in, 0, sizeof(in));
	step(0);
	for (size_t i = 0; i < count; i++)
		MUST(!xport_send(sender.ep, &receivers[i].addr, out, sizeof(out), PATIENCE_MS));
	MUST(!xport_flush(sender.ep, NULL, PATIENCE_MS));
	step(0);
	for (size_t i = 0; i < count; i++)
		MUST(xport_recv(receivers[i].ep, NULL, in, sizeof(in), PATIENCE_MS) == sizeof(in) &&
		     !memcmp(in, out, sizeof(in)));
	step(0);
	leave_all(receivers, count);
	xport_close(sender.ep);
}

static void hear_everyone(const struct member *member, size_t count)
{
	AUTO_FREE uint64_t *expected = zeroed(count, sizeof(*expected));
	struct note note;

	for (size_t i = 0; i < (count - 1) * CLUSTER_MESSAGES; i++) {
		MUST(xport_recv(member->ep, NULL, &note, sizeof(note), PATIENCE_MS) ==
		     sizeof(note));
		MUST(note.origin < count && note.sequence == expected[note.origin]++);
	}
}

/* One step: the time for an endpoint on each node to greet and send to one on every other. */
static void cluster(size_t count)
{
	struct member *members = join_many(count);
	uint64_t start_ns = now_ns();

	for (struct note note = { 0 }; note.origin < count; note.origin++)
		for (size_t to = 0; to < count; to++)
			for (note.sequence = 0;
			     to != note.origin && note.sequence < CLUSTER_MESSAGES; note.sequence++)
				MUST(!xport_send(members[note.origin].ep, &members[to].addr, &note,
						 sizeof(note), PATIENCE_MS));
	for (size_t i = 0; i < count; i++)
		hear_everyone(&members[i], count);
	step(now_ns() - start_ns);
	leave_all(members, count);
}

/* Steps: for each round, the time from a watched endpoint's close until its watcher knows. */
static void watch(size_t count)
{
	struct member watcher = join(0);
	struct xport_event event;

	for (size_t round = 0; round < count; round++) {
		struct member peer = join(setting_number("NODES") - 1);

		MUST(!xport_watch(watcher.ep, &peer.addr));
		MUST(xport_peek(watcher.ep, NULL, SETTLE_MS) == -EAGAIN);

		uint64_t start_ns = now_ns();
		xport_close(peer.ep);
		MUST(xport_peek(watcher.ep, NULL, PATIENCE_MS) == -ENOMSG);
		step(now_ns() - start_ns);
		MUST(!xport_next_event(watcher.ep, &event) && !event.error);
	}
	xport_close(watcher.ep);
}

/* One step: the time to pause each of the senders, and then to resume it and read its message. */
static void pause_each(size_t count)
{
	struct member server = join(0), *clients = join_many(count);
	AUTO_FREE struct xport_addr *senders = zeroed(count, sizeof(*senders));

	for (size_t i = 0; i < count; i++) {
		tell(&clients[i], &server.addr, i);
		MUST(!xport_flush(clients[i].ep, NULL, PATIENCE_MS));
	}

	uint64_t start_ns = now_ns();
	for (size_t i = 0; i < count; i++)
		MUST(xport_peek(server.ep, &senders[i], 0) >= 0 &&
		     !xport_pause(server.ep, &senders[i]));
	for (size_t i = 0; i < count; i++)
		MUST(!xport_resume(server.ep, &senders[i]) &&
		     xport_discard(server.ep, NULL, 0) >= 0);
	step(now_ns() - start_ns);
	leave_all(clients, count);
	xport_close(server.ep);
}

int main(void)
{
	static const struct {
		const char *name;
		void (*run)(size_t count);
	} scripts[] = {
		{ "first-messages", first_messages },
		{ "ring", ring },
		{ "serve", serve },
		{ "burst", burst },
		{ "cluster", cluster },
		{ "watch", watch },
		{ "pause", pause_each },
	};
	size_t i = 0, count = setting_number("COUNT");

	MUST(count && setting_number("NODES"));
	while (strcmp(scripts[i].name, setting("SCRIPT")) != 0)
		MUST(++i < COUNT_OF(scripts));
	scripts[i].run(count);
	return 0;
}
