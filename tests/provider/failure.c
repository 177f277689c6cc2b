/* Dead peers, dead daemons, and nodes where the provider cannot work. */
#include "provider/transfer/wire.h"
#include "tests/provider/party.h"

#include <fcntl.h>

struct remote {
	const struct node *node;
	char name[FI_NAME_MAX], peer[FI_NAME_MAX];
	_Atomic int stage;
};

/* Says one last thing, offers a long message, and then takes no further part. */
static void fall_silent(void *argument)
{
	struct remote *remote = argument;
	struct party *party = party_open(remote->node);

	memcpy(remote->name, party->name, FI_NAME_MAX);
	remote->stage = 1;
	eventually(remote->stage == 2);
	party_insert(party, remote->peer);
	expect(fi_tsend(party->ep, patterned(MIB(1), 1), MIB(1), NULL, PEER, 1, NULL), 0);
	post(fi_tinject(party->ep, "last", 5, PEER, 2));
	remote->stage = 3;
	pause();
}

START_TEST(all_that_waits_for_a_dead_peer_fails)
{
	struct node *node = node_start(node_new());
	struct remote *remote = shared_memory(sizeof(*remote));
	char *buf = patterned(MIB(1), 2), last[5];

	remote->node = _i == ONE_NODE ? node : node_start(node_new());

	pid_t child = child_start(fall_silent, remote);
	struct party *party = party_open(node);
	eventually(remote->stage == 1);
	party_insert(party, remote->name);
	memcpy(remote->peer, party->name, FI_NAME_MAX);
	remote->stage = 2;
	eventually(remote->stage == 3);
	expect(fi_trecv(party->ep, buf, MIB(1), NULL, FI_ADDR_UNSPEC, 1, 0, NULL), 0);
	expect(fi_trecv(party->ep, buf, 8, NULL, PEER, 3, 0, NULL), 0);
	expect(fi_tsend(party->ep, buf, MIB(1), NULL, PEER, 1, NULL), 0);
	post(fi_read(party->ep, buf, 8, NULL, PEER, 0, 0, NULL));
	party_expect_nothing(party);
	child_kill(child);
	for (int i = 0; i < 4; i++)
		party_expect(party, NULL, FI_ECONNRESET);

	expect(fi_trecv(party->ep, last, 5, NULL, PEER, 2, 0, last), 0);
	party_expect(party, last, 0);
	require(!strcmp(last, "last"), "its last message differs");
	expect(fi_trecv(party->ep, last, 5, NULL, PEER, 2, 0, last), 0);
	party_expect(party, last, FI_ECONNRESET);
	expect(fi_send(party->ep, buf, 8, NULL, PEER, buf), 0);
	party_expect(party, buf, FI_ECONNRESET);
	expect(fi_inject(party->ep, buf, 8, PEER), -FI_ECONNRESET);
	party_close(party);
}
END_TEST

START_TEST(a_receive_fails_though_its_peer_never_spoke)
{
	struct parties two = parties_open(_i % PLACEMENTS);
	bool closes_first = _i / PLACEMENTS;
	char in[2];

	if (closes_first)
		party_close(two.a);
	expect(fi_recv(two.b->ep, in, 2, NULL, PEER, in), 0);
	if (!closes_first) {
		party_expect_nothing(two.b);
		party_close(two.a);
	}
	require(party_next(two.b).err, "it succeeded");
	party_close(two.b);
}
END_TEST

START_TEST(what_a_peer_sent_before_it_closed_is_received)
{
	enum { COUNT = 8, LEN = KIB(200) };
	struct parties two = parties_open(_i);
	char *out = patterned(LEN, 1), *in = patterned(LEN, 2);

	for (int i = 0; i < COUNT; i++) {
		expect(fi_send(two.a->ep, out, LEN, NULL, PEER, NULL), 0);
		party_expect(two.a, NULL, 0);
	}
	party_close(two.a);
	for (int i = 0; i < COUNT; i++) {
		expect(fi_recv(two.b->ep, in, LEN, NULL, PEER, in), 0);
		party_expect(two.b, in, 0);
		require(pattern_matches(in, LEN, 1), "message %d differs", i);
	}
	party_close(two.b);
}
END_TEST

START_TEST(a_lost_node_fails_the_receives_on_both_sides)
{
	struct node *near = node_new(), *far = node_new();
	char in[2];

	node_set(near, "net.peer_timeout=2s");

	struct parties two = { party_open(node_start(near)), party_open(node_start(far)) };
	party_insert(two.a, two.b->name);
	party_insert(two.b, two.a->name);
	expect(fi_recv(two.a->ep, in, 2, NULL, PEER, in), 0);
	expect(fi_recv(two.b->ep, in, 2, NULL, PEER, in), 0);
	party_expect_nothing(two.a);
	node_lose_state(far);
	for (struct party *party = two.a; party; party = party == two.a ? two.b : NULL) {
		struct fi_cq_tagged_entry entry;

		expect(fi_cq_sread(party->cq, &entry, 1, NULL, PATIENCE_MS), -FI_EAVAIL);
	}
	parties_close(two);
}
END_TEST

START_TEST(killed_daemons_go_unnoticed)
{
	enum { LEN = MIB(16) };
	struct parties two = parties_open(_i);
	char *out = patterned(LEN, 1), *in = patterned(LEN, 2);

	expect(fi_recv(two.b->ep, in, LEN, NULL, PEER, in), 0);
	expect(fi_send(two.a->ep, out, LEN, NULL, PEER, out), 0);
	eventually((parties_progress(), !memcmp(in, out, 8)));
	node_restart(two.node_a, SIGKILL);
	parties_progress();
	node_restart(two.node_b, SIGKILL);
	party_expect(two.b, in, 0);
	party_expect(two.a, out, 0);
	require(pattern_matches(in, LEN, 1), "the message differs");
	parties_close(two);
}
END_TEST

START_TEST(a_target_that_may_open_no_flow_for_its_answer_is_told)
{
	struct node *near = node_new(), *far = node_new();
	struct fi_cq_tagged_entry entry;
	char in[8];

	node_set(far, "quota.flows=1");

	struct parties two = { party_open(node_start(near)), party_open(node_start(far)) };
	party_insert(two.a, two.b->name);
	post(fi_read(two.a->ep, in, sizeof(in), NULL, PEER, 0, 0, in));
	eventually(fi_cq_read(two.b->cq, &entry, 1) == -FI_EOVERRUN);
	party_close(two.b);
	party_expect(two.a, in, FI_ECONNRESET);
	party_close(two.a);
}
END_TEST

/* Records of every kind, with random fields, from a program that is no provider. */
START_TEST(nonsense_fails_only_its_sender)
{
	struct parties two = parties_open(ONE_NODE);
	uint64_t seed = number_from_env("XPORT_TEST_SEED", 1);
	struct xport_addr to;
	char in[2];

	expect(xport_addr_unpack(&to, (const uint8_t *)two.b->name), 0);
	expect(fi_trecv(two.b->ep, in, 2, NULL, PEER, 1, 0, in), 0);
	for (int i = 0; i < 200; i++) {
		struct xport *other = node_open(two.node_a, 0, NULL);
		uint8_t record[96];

		for (size_t at = 0; at < sizeof(record); at++)
			record[at] = at % 8 > 3 && i % 2 ? 0 : (uint8_t)seeded_below(&seed, 20);
		record[0] = (uint8_t)(16 + i % 9);
		expect(xport_send(other, &to, record, seeded_below(&seed, sizeof(record)), -1), 0);
		expect(xport_flush(other, &to, -1), 0);
		parties_progress();
		xport_close(other);
	}
	post(fi_tinject(two.a->ep, "x", 2, PEER, 1));
	party_expect(two.b, in, 0);
	parties_close(two);
}
END_TEST

static void send_short(struct xport *ep, const struct xport_addr *to, char letter)
{
	struct iovec parts[] = { { &(struct header){ RECORD_SHORT }, SHORT_HEADER },
				 { &letter, 1 } };

	expect(xport_sendv(ep, to, parts, COUNT_OF(parts), PATIENCE_MS), 0);
}

/* The sender is not in the address vector, so nothing else makes the receiver remember it. */
START_TEST(nothing_is_received_from_beyond_a_dropped_record)
{
	struct parties two = parties_open(ONE_NODE);
	struct xport *other = node_open(two.node_a, 0, NULL);
	struct xport_addr to;
	char in[2];

	expect(xport_addr_unpack(&to, (const uint8_t *)two.b->name), 0);
	for (size_t i = 0; i < sizeof(in); i++)
		expect(fi_recv(two.b->ep, &in[i], 1, NULL, FI_ADDR_UNSPEC, &in[i]), 0);
	send_short(other, &to, 'a');
	expect(xport_send(other, &to, "b", 1, PATIENCE_MS), 0);
	send_short(other, &to, 'c');
	expect(xport_flush(other, &to, PATIENCE_MS), 0);
	party_expect(two.b, &in[0], 0);
	party_expect_nothing(two.b);

	post(fi_inject(two.a->ep, "x", 1, PEER));
	party_expect(two.b, &in[1], 0);
	require(!memcmp(in, "ax", sizeof(in)), "it received %.2s", in);
	xport_close(other);
	parties_close(two);
}
END_TEST

/* Returns what libfabric logged. */
static const char *expect_no_offer(const struct fi_info *hints)
{
	AUTO_CLOSE int log = open("libfabric.log", O_WRONLY | O_CREAT | O_TRUNC, 0644);
	AUTO_CLOSE int saved = dup(STDERR_FILENO);
	struct fi_info *info;

	dup2(log, STDERR_FILENO);
	int r = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info);
	dup2(saved, STDERR_FILENO);
	expect(r, -FI_ENODATA);
	return shell("cat libfabric.log");
}

START_TEST(with_no_daemon_it_stands_aside_and_says_why)
{
	setenv("FI_LOG_LEVEL", "info", 1);
	require(strstr(expect_no_offer(hints_new()), xport_strerror(-ENOENT)), "no reason given");
}
END_TEST

START_TEST(with_no_key_it_offers_one_node_only)
{
	struct node *node = node_new();
	struct fi_info *hints = hints_new();
	char in[2];

	node_set(node, "net.key_file=/dev/null");

	struct party *self = party_open(node_start(node));
	expect(self->info->caps & (FI_LOCAL_COMM | FI_REMOTE_COMM), FI_LOCAL_COMM);
	party_insert(self, self->name);
	expect(fi_recv(self->ep, in, 2, NULL, PEER, in), 0);
	post(fi_inject(self->ep, "x", 2, PEER));
	party_expect(self, in, 0);
	hints->caps |= FI_REMOTE_COMM;
	expect_no_offer(hints);
	party_close(self);
}
END_TEST

enum { OTHER_USER = 61000 };

/* The build folder may be closed to that user, so the provider is loaded first. */
static void become_other_user(void)
{
	struct fi_info *ignored;

	fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints_new(), &ignored);
	become_user(OTHER_USER);
}

static void ask_as_other_user(void *argument)
{
	const struct node *node = argument;

	setenv("FI_LOG_LEVEL", "info", 1);
	become_other_user();
	node_enter(node);
	require(strstr(expect_no_offer(hints_new()), xport_strerror(-EACCES)), "no reason given");
}

START_TEST(for_a_user_who_may_not_attach_it_stands_aside_and_says_why)
{
	struct node *node = node_start(node_new());

	shell("install -m 666 /dev/null libfabric.log");
	child_wait(child_start(ask_as_other_user, node));
	party_close(party_open(node));
}
END_TEST

static void send_as_other_user(void *argument)
{
	struct remote *remote = argument;
	struct fi_msg msg = { &(struct iovec){ "x", 2 }, NULL, 1, PEER };

	become_other_user();
	setenv("FI_XPORT_ALLOW", "root", 1);

	struct party *party = party_open(remote->node);
	eventually(remote->stage == 1);
	party_insert(party, remote->peer);
	expect(fi_sendmsg(party->ep, &msg, FI_DELIVERY_COMPLETE), 0);
	remote->stage = party_next(party).err ? -1 : 2;
	pause();
}

START_TEST(another_user_gets_in_only_if_allowed)
{
	struct node *node = node_new();
	struct remote *remote = shared_memory(sizeof(*remote));
	char in[2];

	node_set(node, "control.mode=0666");
	remote->node = node_start(node);
	child_start(send_as_other_user, remote);
	if (_i)
		setenv("FI_XPORT_ALLOW", text("root, %d", OTHER_USER), 1);

	struct party *party = party_open(node);
	expect(fi_recv(party->ep, in, 2, NULL, FI_ADDR_UNSPEC, in), 0);
	memcpy(remote->peer, party->name, FI_NAME_MAX);
	remote->stage = 1;
	eventually((parties_progress(), remote->stage != 1));
	expect(remote->stage, _i ? 2 : -1);
	expect(fi_cntr_read(party->received), _i);
	party_close(party);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(all_that_waits_for_a_dead_peer_fails, PLACEMENTS);
	harness_add_loop(a_receive_fails_though_its_peer_never_spoke, 2 * PLACEMENTS);
	harness_add_loop(what_a_peer_sent_before_it_closed_is_received, PLACEMENTS);
	harness_add(a_lost_node_fails_the_receives_on_both_sides);
	harness_add_loop(killed_daemons_go_unnoticed, PLACEMENTS);
	harness_add(a_target_that_may_open_no_flow_for_its_answer_is_told);
	harness_add(nonsense_fails_only_its_sender);
	harness_add(nothing_is_received_from_beyond_a_dropped_record);
	harness_add(with_no_daemon_it_stands_aside_and_says_why);
	harness_add(with_no_key_it_offers_one_node_only);
	if (geteuid() == 0) {
		harness_add(for_a_user_who_may_not_attach_it_stands_aside_and_says_why);
		harness_add_loop(another_user_gets_in_only_if_allowed, 2);
	}
	return harness_run(argc, argv);
}
