#include "tests/drivers/dapl/rig.h"

#include <poll.h>
#include <stdarg.h>

/* The start of a test packet. */
struct label {
	uint32_t number;
	uint16_t len;
	uint8_t from, channel;
};

struct side *a, *b;

static struct side *sides[SIDES_MAX];
static struct side *opening;

static uint8_t filler(const struct label *label, size_t at)
{
	return (uint8_t)(label->number + at + at / 251);
}

static void check_packet(struct side *side, const uint8_t *bytes, size_t len)
{
	struct label label;

	require(len >= sizeof(label), "a packet of %zu bytes", len);
	memcpy(&label, bytes, sizeof(label));
	expect(len, label.len);
	for (size_t at = sizeof(label); at < len; at++)
		require(bytes[at] == filler(&label, at), "byte %zu is wrong", at);

	uint32_t *expected = &side->expected[label.from][label.channel];
	require(label.number >= *expected, "packet %u came after %u", label.number, *expected - 1);
	side->missed += label.number - *expected;
	side->received++;
	*expected = label.number + 1;
}

static bool receive(struct rail_receiver *receiver, const struct arrival *arrival)
{
	for (size_t at = 0; at < arrival->len; at += arrival->packet_len)
		check_packet(CONTAINER_OF(receiver, struct side, receiver), arrival->bytes + at,
			     MIN(arrival->packet_len, arrival->len - at));
	return true;
}

static void remember(struct side *side, const char *subject, const char *words)
{
	size_t len = strlen(side->said);

	snprintf(side->said + len, sizeof(side->said) - len, "%s: %s\n", subject, words);
}

__attribute__((format(printf, 2, 3))) static void log_line(int priority, const char *format, ...)
{
	char line[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	if (opening)
		remember(opening, "log", line);
	else if (getenv("XPORT_TEST_VERBOSE"))
		fprintf(stderr, "%s\n", line);
}

static const char *forbids(struct driver_host *host, const char *device, const char *interface,
			   const struct ip *ip)
{
	return NULL;
}

static const char *describe(struct driver_host *host, struct rail_info *info)
{
	return "d0";
}

static void add_rail(struct driver_host *host, struct rail *rail)
{
	opening->rails[opening->rail_count++] = rail;
}

static void skip_device(struct driver_host *host, const char *device, const char *reason)
{
	remember(opening, device, reason);
}

struct side *side_survey(const char *settings)
{
	struct side *side = opening = calloc(1, sizeof(*side));
	const char *overrides[32];
	struct config_sources sources = { .overrides = overrides };

	for (char *rest = text("%s", settings), *word; (word = strtok_r(rest, " ", &rest));)
		overrides[sources.override_count++] = text("dapl.%s", word);
	require(config_load(&side->config, &sources), "bad settings: %s", settings);
	side->host = (struct driver_host){ .config = &side->config,
					   .log = log_line,
					   .forbids = forbids,
					   .describe = describe,
					   .add_rail = add_rail,
					   .skip_device = skip_device };
	side->receiver.receive = receive;
	expect(xport_driver.open(&side->host), 0);
	opening = NULL;
	while (sides[side->index])
		side->index++;
	return sides[side->index] = side;
}

struct side *side_open(const char *adapter, const char *settings)
{
	struct side *side = side_survey(text("if_include=%s %s", adapter, settings));

	require(side->rail_count == 1, "no rail: %s", side->said);
	return side;
}

void side_close(struct side *side)
{
	for (unsigned i = 0; i < side->rail_count; i++)
		side->rails[i]->ops->close(side->rails[i]);
	sides[side->index] = NULL;
	free(side);
}

void sides_close_all(void)
{
	for (unsigned i = 0; i < SIDES_MAX; i++)
		if (sides[i])
			side_close(sides[i]);
}

void side_meet(struct side *side, const struct side *other)
{
	struct rail *rail = side->rails[0];

	side->routes[other->index] = rail->ops->route_open(rail, &other->rails[0]->info);
	require(side->routes[other->index], "no route");
}

void side_forget(struct side *side, const struct side *other)
{
	side->rails[0]->ops->route_close(side->routes[other->index]);
	side->asleep = false;
}

void sides_meet(struct side *left, struct side *right)
{
	side_meet(left, right);
	side_meet(right, left);
}

void open_pair(const char *a_settings, const char *b_settings)
{
	a = side_open("cma1", a_settings);
	b = side_open("cma2", b_settings);
	sides_meet(a, b);
}

struct dapl_counters *counters_of(const struct side *side)
{
	return &adapter_of(side->rails[0])->counters;
}

struct connection *connection_to(const struct side *side, const struct side *other,
				 enum channel channel)
{
	return peer_of(side->routes[other->index])->lanes[channel].connection;
}

unsigned try_send(struct side *from, struct side *to, enum channel channel, size_t len,
		  unsigned count)
{
	struct route *route = from->routes[to->index];
	struct label label = { .from = (uint8_t)from->index, .channel = channel };
	struct burst burst;

	from->asleep = false;
	if (!route->rail->ops->claim(route, channel, len, &burst))
		return 0;
	count = MIN(count, burst.capacity);
	for (unsigned i = 0; i < count; i++) {
		uint8_t *bytes = burst.base + i * burst.stride;

		label.number = from->sent[to->index][channel]++;
		label.len = (uint16_t)(i && i == count - 1 ? len / 2 + sizeof(label) / 2 : len);
		memcpy(bytes, &label, sizeof(label));
		for (size_t at = sizeof(label); at < label.len; at++)
			bytes[at] = filler(&label, at);
	}
	route->rail->ops->send(route, channel, count, label.len);
	route->rail->ops->flush(route->rail);
	return count;
}

void stream(struct side *from, struct side *to, enum channel channel, size_t len, unsigned count)
{
	uint64_t goal = to->received + count, missed = to->missed;

	/* A sender that was refused tries again only when it has been woken. */
	for (from->asleep = false; count; take_turns(0)) {
		run_until(!from->asleep);
		for (unsigned sent = 1; sent && count; count -= sent)
			sent = try_send(from, to, channel, len, count);
	}
	run_until(to->received == goal);
	expect(to->missed, missed);
}

void reach(struct side *from, struct side *to, enum channel channel)
{
	const uint32_t *sent = &from->sent[to->index][channel];
	uint32_t first = *sent;

	for (uint64_t since = now_ms(); to->expected[from->index][channel] <= first;
	     take_turns(20)) {
		require(now_ms() - since < PATIENCE_MS, "no packet got through");
		try_send(from, to, channel, 100, 1);
	}
	run_until(to->expected[from->index][channel] == *sent);
}

bool take_turns(int ms)
{
	struct pollfd fds[SIDES_MAX];
	bool any = false;

	for (unsigned i = 0; i < SIDES_MAX; i++) {
		bool runs = sides[i] && !sides[i]->stopped;

		fds[i] = (struct pollfd){ runs ? sides[i]->rails[0]->wait_fd : -1, POLLIN, 0 };
		if (runs && !sides[i]->asleep)
			ms = 0;
	}
	poll(fds, SIDES_MAX, ms);
	for (unsigned i = 0; i < SIDES_MAX; i++) {
		struct side *side = sides[i];

		if (fds[i].fd < 0 || (side->asleep && !fds[i].revents))
			continue;
		struct rail *rail = side->rails[0];
		side->asleep = !rail->ops->poll(rail, &side->receiver) && !side->restless &&
			       rail->ops->prepare_sleep(rail);
		any = true;
	}
	return any;
}
