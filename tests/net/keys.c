/* Closed by default: keys, their rotation, and packets that should not be believed. */
#include "tests/net/pump.h"
#include "tests/net/status.h"
#include "tests/net/wire.h"

#include <signal.h>
#include <string.h>
#include <sysexits.h>

static const struct checked_stream mixed = { .seed = 1, .max_len = KIB(16) };

/* A host whose key file, NAME.key, is its own and has no key yet. */
static struct node *host_without_key(void)
{
	struct node *node = node_new_host();

	node_set(node, "net.key_file=%s/%s.key", shell("printf %%s \"$PWD\""), node->name);
	shell("ln -s /dev/null %s.key", node->name);
	return node;
}

/* @files names the files that hold the keys, in order. */
static void give_keys(const struct node *node, const char *files)
{
	shell("umask 077; cat %s >next.key; mv next.key %s.key", files, node->name);
}

static void reload_keys(const struct node *node, const char *files)
{
	const char *before = status_text(node, "/network/keys");

	give_keys(node, files);
	kill(node->pid, SIGHUP);
	eventually(!status_is(node, "/network/keys", before));
}

static void expect_unreachable(const struct node *from, const struct node *to)
{
	struct xport_options options = XPORT_OPTIONS_INIT;
	struct xport_addr addr = node_addr(to, 7000);

	options.connect_timeout_ms = 500;
	struct xport *ep = node_open(from, 0, &options);
	int error = xport_send(ep, &addr, "hello", 5, PATIENCE_MS);

	expect(error ?: xport_flush(ep, &addr, PATIENCE_MS), -EHOSTUNREACH);
	xport_close(ep);
}

START_TEST(no_port_opens_until_there_is_a_key)
{
	struct node *a = node_start(host_without_key()), *b = node_start(node_new_host());

	expect_unreachable(a, b);
	ck_assert_str_eq(node_shell(a, "ss -Hantuw"), "");
	ck_assert_uint_eq(node_counter(b, "udp_packets_received"), 0);
	ck_assert(strstr(status_text(a, "/network/closed"), "no key"));
	reload_keys(a, "key");
	checked_transfer(a, b, mixed, 100);
}
END_TEST

START_TEST(a_key_that_others_can_read_stops_the_daemon)
{
	struct node *node = node_new_host();

	shell("chmod 644 key");
	node_spawn(node);
	expect(child_status(node->pid), EX_CONFIG);
	node->pid = 0;
	ck_assert(node_logged(node, "/key: others can read"));
}
END_TEST

/* With this configuration OpenSSL offers only what is approved for FIPS, of which it has nothing.
 */
START_TEST(an_openssl_without_x25519_stops_the_daemon)
{
	struct node *node = node_new_host();

	shell("printf 'openssl_conf = init\\n[init]\\nalg_section = algorithms\\n"
	      "[algorithms]\\ndefault_properties = fips=yes\\n' >openssl.cnf");
	node->wrapper = "env OPENSSL_CONF=openssl.cnf";
	node_spawn(node);
	expect(child_status(node->pid), EX_CONFIG);
	node->pid = 0;
	require(node_logged(node, "no X25519"), "the cause is not named");
}
END_TEST

/* The stranger has another key, or sends clear text. */
START_TEST(a_stranger_gets_no_reply_and_is_counted)
{
	struct node *member = node_start(node_new_host()), *stranger = host_without_key();
	struct tap *tap = tap_open(member);

	shell("xportctl keygen other");
	give_keys(stranger, "other");
	node_set(stranger, "net.security=%s", _i ? "none" : "encrypt");
	expect_unreachable(node_start(stranger), member);
	eventually(status_number(member, "/bad_sources/address=10.77.0.2/packets"));
	ck_assert_str_eq(status_text(member, "/peers/0"), "");
	ck_assert_uint_eq(tap_read(tap), 0);
	ck_assert_uint_gt(tap->count, 0);
	expect_unreachable(member, stranger);
}
END_TEST

/* The clear-text run shows that the tap would see the words. */
START_TEST(nothing_is_readable_on_the_wire)
{
	static const char words[] = "the quick brown fox";
	struct node *a = node_new_host(), *b = node_new_host();
	struct tap *tap = tap_open(a);
	char message[200 * sizeof(words)];
	bool seen = false;

	for (size_t at = 0; at < sizeof(message); at += sizeof(words))
		memcpy(message + at, words, sizeof(words));
	node_set(a, "net.security=%s", _i ? "none" : "encrypt");
	node_set(b, "net.security=%s", _i ? "none" : "encrypt");

	struct xport *from = node_open(node_start(a), 0, NULL);
	struct xport *to = node_open(node_start(b), 7000, NULL);
	struct xport_addr addr = node_addr(b, 7000);
	for (size_t len = sizeof(words); len <= sizeof(message); len *= 2) {
		expect(xport_send(from, &addr, message, len, PATIENCE_MS), 0);
		expect(xport_recv(to, NULL, message, len, PATIENCE_MS), (int64_t)len);
	}
	ck_assert_uint_ge(tap_read(tap), 8);
	for (size_t i = 0; i < tap->count; i++)
		seen |= !!memmem(tap->frames[i].bytes, tap->frames[i].len, words, 9);
	ck_assert_int_eq(seen, _i);
	xport_close(from);
	xport_close(to);
}
END_TEST

/* Sends again all that the tapped host had sent, hello first, and waits until @to has read it. */
static void replay(struct tap *tap, const struct node *to, bool damage)
{
	uint64_t goal = node_counter(to, "udp_packets_received");

	for (size_t i = 0; i < tap->count; i++) {
		struct captured frame = tap->frames[i];
		size_t payload_len = frame.len - UDP_PAYLOAD_OFFSET;

		if (!frame.outgoing)
			continue;
		frame.bytes[UDP_PAYLOAD_OFFSET + i * 7 % payload_len] ^= damage;
		tap_send(tap, &frame);
		goal++;
	}
	eventually(node_counter(to, "udp_packets_received") >= goal);
}

START_TEST(replayed_or_damaged_packets_disturb_no_live_link)
{
	struct node *a = node_start(node_new_host()), *b = node_start(node_new_host());
	struct tap *tap = tap_open(a);
	struct checked_stream sent = mixed, received = mixed;
	struct xport *from = node_open(a, 0, NULL), *to = node_open(b, 7000, NULL);
	struct xport_addr addr = node_addr(b, 7000);

	for (int round = 0; round < 3; round++) {
		checked_send(&sent, from, &addr, 15);
		checked_recv(&received, to, 15);
		expect(xport_flush(from, &addr, PATIENCE_MS), 0);
		tap_read(tap);
		if (round < 2)
			replay(tap, b, _i);
		expect(xport_peek(to, NULL, 0), -EAGAIN);
	}
	ck_assert_uint_gt(node_counter(b, _i ? "link_bad_tag" : "link_duplicates"), 0);
	ck_assert_uint_eq(node_counter(a, "link_handshakes"), 1);
	xport_close(from);
	xport_close(to);
}
END_TEST

/* The recording is of a whole flow, from the hello on. The receiver restarts, or the sender. */
START_TEST(a_recording_delivers_nothing_after_a_reboot)
{
	struct node *a = node_start(node_new_host()), *b = node_start(node_new_host());
	struct node *rebooted = _i ? a : b;
	struct tap *tap = tap_open(a);

	checked_transfer(a, b, mixed, 20);
	tap_read(tap);
	node_lose_state(rebooted);
	node_start(rebooted);
	node_shell(a, "xportctl ping %s", b->address);

	struct xport *listener = node_open(b, 7000, NULL);
	replay(tap, b, false);
	expect(xport_peek(listener, NULL, 200), -EAGAIN);
	xport_close(listener);
	checked_transfer(a, b, mixed, 20);
}
END_TEST

START_TEST(rekeying_under_load_and_loss_loses_nothing)
{
	struct node *nodes[] = { node_new_host(), node_new_host() };

	for (int i = 0; i < 2; i++) {
		node_set(nodes[i], "net.rekey_interval=100ms");
		node_lose(nodes[i], 2);
		node_start(nodes[i]);
	}
	struct pump *there = pump_start(nodes[0], nodes[1], 0, KIB(64));
	struct pump *back = pump_start(nodes[1], nodes[0], 0, KIB(64));

	eventually(node_counter(nodes[0], "link_rekeys") >= 15);
	pump_advance(there, MIB(1));
	pump_advance(back, MIB(1));
	pump_finish(there);
	pump_finish(back);
}
END_TEST

START_TEST(keys_rotate_with_no_outage)
{
	static const char *const steps[] = { "key new", "new key", "new" };
	struct node *nodes[] = { host_without_key(), host_without_key() };

	shell("xportctl keygen new");
	for (int i = 0; i < 2; i++) {
		give_keys(nodes[i], "key");
		node_start(nodes[i]);
	}
	const char *old = status_text(nodes[0], "/network/keys/0");
	struct pump *there = pump_start(nodes[0], nodes[1], 0, KIB(64));
	struct pump *back = pump_start(nodes[1], nodes[0], 0, KIB(64));

	eventually(status_is(nodes[0], "/peers/0/key", old));
	for (size_t step = 0; step < 2 * COUNT_OF(steps); step++) {
		reload_keys(nodes[step % 2], steps[step / 2]);
		pump_advance(there, MIB(8));
		pump_advance(back, MIB(8));
	}
	const char *new = status_text(nodes[0], "/network/keys/0");
	ck_assert_str_ne(old, new);
	for (int i = 0; i < 2; i++)
		eventually(status_is(nodes[i], "/peers/0/key", new));
	pump_finish(there);
	pump_finish(back);
}
END_TEST

START_TEST(a_removed_key_ends_its_links)
{
	struct node *a = node_new_host(), *b = host_without_key();

	shell("xportctl keygen new");
	give_keys(b, "new key");
	node_set(a, "net.peer_timeout=2s");
	checked_transfer(node_start(a), node_start(b), mixed, 20);
	reload_keys(b, "new");
	eventually(status_is(b, "/peers/state=up", ""));
	expect_unreachable(a, b);
}
END_TEST

START_TEST(a_bad_key_file_at_reload_keeps_the_keys_in_use)
{
	struct node *a = node_start(node_new_host()), *b = node_start(node_new_host());

	shell(_i ? "rm key" : "echo oops >key");
	kill(a->pid, SIGHUP);
	eventually(node_logged(a, "reload failed"));
	ck_assert(node_logged(a, _i ? "/key: No such file" : "/key:1: not a key"));
	checked_transfer(b, a, mixed, 20);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add(no_port_opens_until_there_is_a_key);
	harness_add(a_key_that_others_can_read_stops_the_daemon);
	harness_add(an_openssl_without_x25519_stops_the_daemon);
	harness_add_loop(a_stranger_gets_no_reply_and_is_counted, 2);
	harness_add_loop(nothing_is_readable_on_the_wire, 2);
	harness_add_loop(replayed_or_damaged_packets_disturb_no_live_link, 2);
	harness_add_loop(a_recording_delivers_nothing_after_a_reboot, 2);
	harness_add(rekeying_under_load_and_loss_loses_nothing);
	harness_add(keys_rotate_with_no_outage);
	harness_add(a_removed_key_ends_its_links);
	harness_add_loop(a_bad_key_file_at_reload_keeps_the_keys_in_use, 2);
	return harness_run(argc, argv);
}
