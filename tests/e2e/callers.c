/* A service knows who calls it and can keep others out, and a client knows whom it reaches. */
#include "tests/e2e/pair.h"

#include <grp.h>
#include <pwd.h>

enum { ROOT = 0, NOBODY = 65534, ALICE = 60001, MALLORY = 60002, TRADERS = 60100 };

static struct pair pair_for_everyone(enum way way)
{
	struct pair pair = pair_new(way);

	pair_set(&pair, "control.mode=0666");
	pair_start(&pair);
	return pair;
}

/* The endpoint keeps the credentials that it was opened with. */
static struct xport *open_in_groups(const struct node *node, uid_t uid, gid_t group,
				    gid_t extra_group, uint16_t port)
{
	require(!setgroups(1, &extra_group) && !setegid(group) && !seteuid(uid), "%m");

	struct xport *ep = node_open(node, port, NULL);
	require(!seteuid(ROOT) && !setegid(ROOT) && !setgroups(0, NULL), "%m");
	return ep;
}

static struct xport *open_as(const struct node *node, uid_t uid, gid_t extra_group, uint16_t port)
{
	return open_in_groups(node, uid, uid, extra_group, port);
}

static struct xport_addr address_of_user(const struct node *node, uid_t uid)
{
	struct xport_addr addr;

	expect(xport_addr_parse(&addr, text("%u@%s:%d", uid, node->address, PORT)), 0);
	return addr;
}

static uid_t user_of(struct xport_addr addr)
{
	uid_t uid;

	expect(xport_addr_user(&addr, &uid), 0);
	return uid;
}

static int deliver(struct xport *ep, const struct xport_addr *to, const char *words)
{
	int r = xport_send(ep, to, words, strlen(words), PATIENCE_MS);

	return r ? r : xport_flush(ep, to, PATIENCE_MS);
}

static void restart_both(struct pair *pair)
{
	node_restart(pair->from, SIGKILL);
	if (pair->to != pair->from)
		node_restart(pair->to, SIGKILL);
}

START_TEST(a_receiver_learns_the_senders_user)
{
	struct pair pair = pair_for_everyone(_i);

	pair.rx = node_open(pair.to, PORT, NULL);
	pair.tx = open_as(pair.from, ALICE, ALICE, 0);
	pair_warm_up(&pair);
	send_text(pair.tx, &pair.addr, "before");
	restart_both(&pair);
	send_text(pair.tx, &pair.addr, "after");
	expect(user_of(expect_text(pair.rx, "before")), ALICE);

	struct xport_addr from = expect_text(pair.rx, "after");
	expect(user_of(from), ALICE);
	expect(user_of(addr_of(pair.tx)), ALICE);
	send_text(pair.rx, &from, "reply");
	expect(user_of(expect_text(pair.tx, "reply")), ROOT);
}
END_TEST

START_TEST(allow_admits_the_listed_users_and_groups_alone)
{
	struct pair pair = pair_for_everyone(_i);
	const char *nobody = text("%s", getpwuid(NOBODY)->pw_name);

	pair.rx_options.allow = text(" %s,%d ,\t@%d", nobody, ALICE, TRADERS);
	pair.rx = node_open(pair.to, PORT, &pair.rx_options);
	for (int round = 0; round < 2; round++) {
		struct xport *strangers[] = { open_as(pair.from, MALLORY, MALLORY, 0),
					      node_open(pair.from, 0, NULL) };
		struct xport *friends[] = { open_as(pair.from, NOBODY, NOBODY, 0),
					    open_as(pair.from, ALICE, ALICE, 0),
					    open_as(pair.from, MALLORY, TRADERS, 0),
					    open_as(pair.from, TRADERS, MALLORY, 0) };
		uint64_t accepted = node_counter(pair.to, "flows_accepted");

		for (size_t i = 0; i < COUNT_OF(strangers); i++)
			expect(deliver(strangers[i], &pair.addr, "let me in"), -EACCES);
		expect(node_counter(pair.to, "flows_denied"), COUNT_OF(strangers));
		expect(node_counter(pair.to, "flows_accepted"), accepted);
		for (size_t i = 0; i < COUNT_OF(friends); i++) {
			expect(deliver(friends[i], &pair.addr, "hello"), 0);
			expect_text(pair.rx, "hello");
		}
		expect_silence(pair.rx);
		restart_both(&pair);
	}
}
END_TEST

START_TEST(allow_tells_a_user_from_a_group_of_the_same_number)
{
	struct pair pair = pair_for_everyone(_i);
	struct xport *user = open_in_groups(pair.from, TRADERS, MALLORY, MALLORY, 0);
	struct xport *member = open_in_groups(pair.from, MALLORY, ALICE, ALICE, 0);

	pair.rx_options.allow = text("%d, @%d", ALICE, TRADERS);
	pair.rx = node_open(pair.to, PORT, &pair.rx_options);
	expect(deliver(user, &pair.addr, "let me in"), -EACCES);
	expect(deliver(member, &pair.addr, "let me in"), -EACCES);
	expect_silence(pair.rx);
}
END_TEST

START_TEST(allow_holds_for_messages_that_waited_for_the_port)
{
	struct pair pair = pair_for_everyone(_i);
	struct xport *stranger = open_as(pair.from, MALLORY, MALLORY, 0);

	send_text(stranger, &pair.addr, "early");
	expect(xport_flush(stranger, &pair.addr, MOMENT_MS), -EAGAIN);
	pair.rx_options.allow = text("%d", ALICE);
	pair.rx = node_open(pair.to, PORT, &pair.rx_options);
	expect(xport_flush(stranger, &pair.addr, PATIENCE_MS), -EACCES);
	expect_silence(pair.rx);
}
END_TEST

START_TEST(a_bad_allow_list_is_refused_at_open)
{
	static const struct {
		const char *allow;
		int error;
	} cases[] = { { "no-such-user", -ESRCH },
		      { "root, @no-such-group", -ESRCH },
		      { "", -EINVAL },
		      { " , ", -EINVAL },
		      { "@", -EINVAL },
		      { "4294967295", -EINVAL },
		      { "99999999999", -EINVAL } };
	struct xport_options options = XPORT_OPTIONS_INIT;
	struct xport *ep;

	node_enter(node_start(node_new()));
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		options.allow = cases[i].allow;
		ck_assert_msg(xport_open(&ep, PORT, &options) == cases[i].error, "\"%s\"",
			      cases[i].allow);
	}
	options.allow = shell("seq -s, 4000000001 4000000129");
	expect(xport_open(&ep, PORT, &options), -E2BIG);
	options.allow = shell("seq -s, 4000000001 4000000128");
	expect(xport_open(&ep, PORT, &options), 0);
	xport_close(ep);
}
END_TEST

START_TEST(a_squatter_gets_nothing_that_names_another_user)
{
	struct pair pair = pair_for_everyone(_i);
	struct xport_addr alice = address_of_user(pair.to, ALICE);
	struct xport *squatter = open_as(pair.to, MALLORY, MALLORY, PORT);

	pair.tx = node_open(pair.from, 0, NULL);
	expect(deliver(pair.tx, &alice, "secret"), -EACCES);
	expect_silence(squatter);
	xport_close(squatter);

	expect(xport_reset(pair.tx, &alice), 0);
	send_text(pair.tx, &alice, "secret");
	restart_both(&pair);
	expect_text(open_as(pair.to, ALICE, ALICE, PORT), "secret");
}
END_TEST

START_TEST(an_open_flow_does_not_carry_what_names_another_user)
{
	struct pair pair = pair_for_everyone(_i);
	struct xport_addr alice = address_of_user(pair.to, ALICE);
	struct xport_addr mallory = address_of_user(pair.to, MALLORY);

	pair.rx = open_as(pair.to, MALLORY, MALLORY, PORT);
	pair.tx = node_open(pair.from, 0, NULL);
	pair_warm_up(&pair);
	expect(xport_send(pair.tx, &alice, "secret", 6, PATIENCE_MS), -EACCES);
	for (int i = 0; i < 20; i++) {
		send_text(pair.tx, i % 2 ? &mallory : &pair.addr, text("%d", i));
		expect(xport_send(pair.tx, &alice, "secret", 6, PATIENCE_MS), -EACCES);
	}
	for (int i = 0; i < 20; i++)
		expect_text(pair.rx, text("%d", i));
	expect_silence(pair.rx);
}
END_TEST

START_TEST(a_flow_that_waits_for_its_port_heeds_a_user_named_later)
{
	struct pair pair = pair_for_everyone(_i);
	struct xport_addr alice = address_of_user(pair.to, ALICE);

	pair.tx = node_open(pair.from, 0, NULL);
	send_text(pair.tx, &pair.addr, "for anyone");
	expect(xport_flush(pair.tx, &pair.addr, MOMENT_MS), -EAGAIN);
	send_text(pair.tx, &alice, "secret");
	pair.rx = open_as(pair.to, MALLORY, MALLORY, PORT);
	expect(xport_flush(pair.tx, &alice, PATIENCE_MS), -EACCES);
	expect_silence(pair.rx);
}
END_TEST

START_TEST(the_ports_next_holder_must_be_that_user_too)
{
	struct pair pair = pair_for_everyone(_i);

	pair.addr = address_of_user(pair.to, ALICE);
	pair.rx = open_as(pair.to, ALICE, ALICE, PORT);
	pair.tx = node_open(pair.from, 0, NULL);
	pair_warm_up(&pair);
	xport_close(pair.rx);
	pair.rx = open_as(pair.to, MALLORY, MALLORY, PORT);
	expect(deliver(pair.tx, &pair.addr, "secret"), -EACCES);
	expect_silence(pair.rx);
}
END_TEST

START_TEST(a_node_knows_its_addresses_as_they_come_and_go)
{
	struct node *node = node_start(node_new_host());
	struct xport *ep = node_open(node, PORT, NULL);
	struct xport_addr self = addr_of(ep), exported, added;

	expect(xport_addr_parse(&exported, "127.0.0.9:7000"), 0);
	expect(xport_addr_match(ep, &exported, &self), 1);
	eventually(!xport_addr_export(ep, &exported));
	ck_assert_mem_eq(exported.node, node_addr(node, PORT).node, sizeof(exported.node));

	expect(xport_addr_parse(&added, "10.77.0.200:7000"), 0);
	expect(xport_addr_match(ep, &added, &self), 0);
	node_shell(node, "ip addr add 10.77.0.200/32 dev wire");
	eventually(xport_addr_match(ep, &added, &self) == 1);
	node_shell(node, "ip addr del 10.77.0.200/32 dev wire");
	eventually(xport_addr_match(ep, &added, &self) == 0);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	add_each_way(a_receiver_learns_the_senders_user);
	add_each_way(allow_admits_the_listed_users_and_groups_alone);
	add_each_way(allow_tells_a_user_from_a_group_of_the_same_number);
	add_each_way(allow_holds_for_messages_that_waited_for_the_port);
	harness_add(a_bad_allow_list_is_refused_at_open);
	add_each_way(a_squatter_gets_nothing_that_names_another_user);
	add_each_way(an_open_flow_does_not_carry_what_names_another_user);
	add_each_way(a_flow_that_waits_for_its_port_heeds_a_user_named_later);
	add_each_way(the_ports_next_holder_must_be_that_user_too);
	harness_add(a_node_knows_its_addresses_as_they_come_and_go);
	return harness_run(argc, argv);
}
