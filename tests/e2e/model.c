/* Seeded random calls on a few endpoints, checked against a model: a counter for each flow.
 * $XPORT_TEST_SEED picks the first seed and $XPORT_TEST_SEEDS how many run. */
#include "tests/e2e/pair.h"

#include <inttypes.h>

enum { ACTORS = 4, STEPS = 4000, LEN_MAX = 400000, BATCH = 4 };

struct label {
	uint32_t epoch; /* rises with each reset */
	uint32_t number;
};

/* What one actor has sent another, and what the other has seen of it. */
struct model_flow {
	struct label sent, received;
	uint32_t flushed[STEPS]; /* for each epoch, how many of its messages must arrive */
};

struct actor {
	struct node *node;
	struct xport *ep;
	struct xport_addr addr;
	struct model_flow to[ACTORS];
};

static struct actor actors[ACTORS];
static uint64_t dice;
static char scratch[BATCH][LEN_MAX];

static uint64_t roll(uint64_t sides)
{
	return seeded_below(&dice, sides);
}

static uint64_t body_seed(struct label label, size_t len)
{
	return ((uint64_t)label.epoch << 32 | label.number) * LEN_MAX + len;
}

static void compose(char *buf, struct label label, size_t len)
{
	memcpy(buf, &label, sizeof(label));
	pattern_fill(buf + sizeof(label), len - sizeof(label), body_seed(label, len));
}

static int send_somehow(struct xport *ep, const struct xport_addr *to, struct label label,
			size_t len)
{
	size_t cut = roll(len);
	struct iovec parts[] = { { scratch[0], cut }, { scratch[0] + cut, len - cut } };
	void *room;

	compose(scratch[0], label, len);
	if (roll(3))
		return roll(4) ? xport_send(ep, to, scratch[0], len, 0)
			       : xport_sendv(ep, to, parts, 2, 0);

	size_t reserved = len + roll(2) * roll(len);
	int r = xport_reserve(ep, to, reserved, &room, 0);
	if (r)
		return r;
	memset(room, 0xff, reserved);
	memcpy(room, scratch[0], len);
	return roll(8) ? xport_commit(ep, len) : xport_cancel(ep) ?: -EAGAIN;
}

static void send_some(struct actor *actor, size_t target)
{
	struct label *label = &actor->to[target].sent;
	size_t bound = (LEN_MAX - sizeof(*label)) >> roll(18);

	for (uint64_t count = 1 + roll(roll(8) ? 3 : 40); count--; label->number++) {
		int r = send_somehow(actor->ep, &actors[target].addr, *label,
				     sizeof(*label) + roll(bound));

		if (r == -EAGAIN)
			return;
		expect(r, 0);
	}
}

static void check_arrival(size_t receiver, const struct xport_addr *from, const char *buf,
			  size_t len)
{
	struct label label;

	require(from->port >= PORT && from->port < PORT + ACTORS && len >= sizeof(label),
		"a message from nowhere");
	memcpy(&label, buf, sizeof(label));
	require(pattern_matches(buf + sizeof(label), len - sizeof(label), body_seed(label, len)),
		"a damaged message");

	struct model_flow *flow = &actors[from->port - PORT].to[receiver];
	require(label.epoch >= flow->received.epoch, "an old flow's message after a new one's");
	for (; flow->received.epoch < label.epoch; flow->received.epoch++) {
		require(flow->received.number >= flow->flushed[flow->received.epoch],
			"a flushed message was lost");
		flow->received.number = 0;
	}
	expect(label.number, flow->received.number++);
}

static ssize_t receive_batch(size_t receiver, int timeout_ms)
{
	struct xport_message batch[BATCH];

	for (size_t i = 0; i < BATCH; i++)
		batch[i] = (struct xport_message){ .buf = scratch[i], .cap = LEN_MAX };

	int count = xport_recv_batch(actors[receiver].ep, batch, 1 + roll(BATCH), timeout_ms);
	for (int i = 0; i < count; i++)
		check_arrival(receiver, &batch[i].from, batch[i].buf, batch[i].len);
	return count;
}

static ssize_t receive_one(size_t receiver, int timeout_ms)
{
	struct xport *ep = actors[receiver].ep;
	const void *buf = scratch[0];
	struct xport_addr from;
	bool in_place = !roll(3);
	ssize_t peeked = roll(4) ? LEN_MAX : xport_peek(ep, NULL, timeout_ms);

	if (peeked < 0)
		return peeked;

	ssize_t len = in_place ? xport_view(ep, &from, &buf, timeout_ms)
			       : xport_recv(ep, &from, scratch[0], peeked, timeout_ms);
	require(peeked == LEN_MAX || len == peeked, "peeked at %zd, and got %zd", peeked, len);
	if (len < 0)
		return len;
	check_arrival(receiver, &from, buf, len);
	return in_place ? xport_release(ep) : 0;
}

static bool receive_somehow(size_t receiver, int timeout_ms)
{
	ssize_t r = (roll(4) ? receive_one : receive_batch)(receiver, timeout_ms);

	require(r >= 0 || r == -EAGAIN, "a receive gave %zd", r);
	return r >= 0;
}

static void note_what_is_confirmed(struct actor *actor, size_t target)
{
	struct model_flow *flow = &actor->to[target];
	struct xport_flow_state state = flow_state(actor->ep, &actors[target].addr);
	int r = xport_flush(actor->ep, &actors[target].addr, (int)roll(2));

	require(!r || r == -EAGAIN, "a flush gave %d", r);
	expect(state.error, 0);
	expect(state.sent, flow->sent.number);
	require(state.confirmed <= state.sent, "more is confirmed than was sent");
	flow->flushed[flow->sent.epoch] =
		MAX(flow->flushed[flow->sent.epoch], r ? state.confirmed : state.sent);
}

static void take_step(void)
{
	struct actor *actor = &actors[roll(ACTORS)];
	size_t target = roll(ACTORS);
	uint64_t choice = roll(1000);

	if (choice < 500) {
		send_some(actor, target);
	} else if (choice < 900) {
		for (uint64_t count = roll(12); count && receive_somehow(target, !roll(20));)
			count--;
	} else if (choice < 985) {
		note_what_is_confirmed(actor, target);
	} else if (choice < 998) {
		expect(xport_reset(actor->ep, &actors[target].addr), 0);
		actor->to[target].sent = (struct label){ actor->to[target].sent.epoch + 1, 0 };
	} else {
		node_restart(actor->node, SIGKILL);
	}
}

/* One last message makes sure that the flow's last epoch shows at the receiver. */
static void settle(struct actor *actor, size_t target)
{
	struct model_flow *flow = &actor->to[target];
	uint64_t since = now_ms();

	for (uint32_t last = flow->sent.number; flow->sent.number == last;) {
		send_some(actor, target);
		receive_somehow(target, 1);
		require(now_ms() - since < PATIENCE_MS, "a flow never has room");
	}
	while (memcmp(&flow->sent, &flow->received, sizeof(flow->sent)) != 0)
		require(receive_somehow(target, PATIENCE_MS), "a message never came");
}

START_TEST(random_calls_agree_with_the_model)
{
	struct pair pair = pair_new(WAY_NETWORK);

	dice = number_from_env("XPORT_TEST_SEED", 1) + _i;
	shell("echo %" PRIu64 " >seed.log", dice);
	pair_set(&pair, text("shm.fbox_max=%d", (int)roll(4)));
	pair_set(&pair, text("shm.fbox_threshold=%d", 1 << roll(5)));
	pair_set(&pair, text("shm.fbox_size=%dKiB", 64 << roll(5)));
	pair_set(&pair, text("shm.pool_step=%dKiB", 64 << roll(5)));
	pair_start(&pair);
	for (size_t i = 0; i < ACTORS; i++) {
		pair.tx_options.flow_bytes = roll(2) * (KIB(4) << roll(10));
		actors[i].node = i ? pair.from : pair.to;
		actors[i].addr = node_addr(actors[i].node, PORT + i);
		actors[i].ep = node_open(actors[i].node, PORT + i, &pair.tx_options);
	}
	for (int i = 0; i < STEPS; i++)
		take_step();
	for (size_t i = 0; i < (size_t)ACTORS * ACTORS; i++)
		settle(&actors[i / ACTORS], i % ACTORS);
	for (size_t i = 0; i < ACTORS; i++)
		ck_assert(!receive_somehow(i, 0));
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(random_calls_agree_with_the_model,
			 (int)number_from_env("XPORT_TEST_SEEDS", 8));
	return harness_run(argc, argv);
}
