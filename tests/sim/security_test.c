/* Keys, replays, forgeries and versions. */
#include "daemon/link/handshake/bad_sources.h"
#include "daemon/link/handshake/meter.h"
#include "daemon/link/handshake/session.h"
#include "proto/packet.h"
#include "tests/sim/scene.h"

#include <errno.h>

enum { TAPE_MAX = 200 };

static const struct wire slow_lan = { .bits_per_s = MBIT(200), .delay_ns = USEC(10) };

static struct packet *tape[TAPE_MAX];
static size_t taped;

static bool record_to_far(struct world *unused, struct packet *packet)
{
	if (taped < TAPE_MAX && ip_equal(&packet->to, &far->ports[0].rail.info.ip))
		tape[taped++] = packet_copy(packet);
	return true;
}

static void replay(void)
{
	world->tap = NULL;
	while (taped) {
		wires_carry(world, tape[--taped]);
		free(tape[taped]);
		/* Spread out, or they would queue for long enough to look like silence. */
		world_run(world, USEC(200));
	}
	world_run(world, MSEC(100));
}

struct source_search {
	struct mesh_visitor visitor;
	size_t count;
	struct bad_source_view worst;
};

static void note_source(struct mesh_visitor *visitor, const struct bad_source_view *source)
{
	struct source_search *search = CONTAINER_OF(visitor, struct source_search, visitor);

	search->count++;
	if (source->packets > search->worst.packets)
		search->worst = *source;
}

static struct source_search bad_sources_of(const struct node *node)
{
	struct source_search search = { .visitor.bad_source = note_source };

	mesh_inspect(node->mesh, &search.visitor);
	return search;
}

static void set_keys(struct node *node, size_t count, const struct cluster_key *keys)
{
	ck_assert_int_eq(mesh_set_keys(node->mesh, keys, count), 0);
	node_wake(node);
}

START_TEST(another_key_gets_no_reply_and_no_memory_but_is_named)
{
	scene_open(2, lan);
	struct flow *flow = scene_send(100);
	struct cluster_key other = world_make_key(world);
	struct packet *junk = calloc(1, sizeof(*junk) + 100);

	set_keys(near, 1, &other);
	world_run(world, SEC(1));
	*junk = (struct packet){ .from = near->ports[0].rail.info.ip, .len = 100 };
	junk->to = far->ports[0].rail.info.ip;
	for (int i = 0; i < 1000; i++) {
		wire_store(junk->from.bytes + 13, 1 + i, 2);
		wires_carry(world, junk);
	}
	free(junk);
	world_run(world, MSEC(1));

	struct source_search sources = bad_sources_of(far);
	ck_assert(!flow->accepted);
	ck_assert_uint_eq(far->ports[0].packets_out + node_counter(far, "links"), 0);
	ck_assert_uint_eq(mesh_deadline(far->mesh), NEVER);
	ck_assert_uint_eq(sources.count, BAD_SOURCES_MAX);
	ck_assert(ip_equal(&sources.worst.ip, &near->ports[0].rail.info.ip));
	ck_assert_str_eq(sources.worst.cause,
			 "its key and this node's differ; compare their fingerprints");
}
END_TEST

START_TEST(a_clear_node_cannot_talk_to_one_that_encrypts)
{
	scene_open(2, lan);
	near->settings.encrypt = false;
	struct flow *flow = scene_send(100);

	world_run(world, SEC(1));
	ck_assert(!flow->accepted && !far->ports[0].packets_out);
	ck_assert_str_eq(bad_sources_of(far).worst.cause,
			 "its net.security and this node's differ");
}
END_TEST

static bool shows_on_the_wire(bool encrypt)
{
	bool shows = false;

	scene_open(2, lan);
	near->settings.encrypt = far->settings.encrypt = encrypt;
	world->tap = record_to_far;
	struct flow *flow = scene_send(20000);

	world_run(world, MSEC(1));
	ck_assert(flow_is_complete(flow));
	for (size_t i = 0; i < taped; i++)
		shows |= memmem(tape[i]->bytes, tape[i]->len, flow_bytes_at(flow, 50), 16) ||
			 memmem(tape[i]->bytes, tape[i]->len, flow_bytes_at(flow, 5000), 16);
	replay();
	return shows;
}

START_TEST(only_clear_text_shows_on_the_wire)
{
	ck_assert(shows_on_the_wire(false));
	ck_assert(!shows_on_the_wire(true));
}
END_TEST

/* All lanes of a session count from the same number, so only the lane keeps their nonces apart.
 * Two ends that both left it out would still understand each other. */
START_TEST(a_packet_is_sealed_with_the_documented_nonce)
{
	static const char words[] = "the same on every lane";
	struct session session = { .seal = aead_new(&(struct secret){ { 1 } }) };
	uint8_t packet[HEADER_LEN + sizeof(words) + AEAD_TAG_LEN];
	char opened[sizeof(words)];

	for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
		struct header header = { PACKET_FRAMES, byte & 0x7f, byte >> 7,
					 .number = 0x89abcdef };
		uint64_t nonce = (uint64_t)header.lane << 32 | 0x89abcdef;
		size_t len = session_seal(&session, &header, (struct slice){ words, sizeof(words) },
					  packet);

		ck_assert_uint_eq(len, sizeof(packet));
		ck_assert(aead_open(session.seal, nonce, (struct slice){ packet, HEADER_LEN },
				    (struct slice){ packet + HEADER_LEN, len - HEADER_LEN },
				    (uint8_t *)opened));
		ck_assert_str_eq(opened, words);
	}
	aead_free(session.seal);
}
END_TEST

START_TEST(a_replay_of_everything_disturbs_nothing)
{
	scene_open(2, slow_lan);
	world->tap = record_to_far;
	struct flow *flow = scene_pour();

	ck_assert_uint_eq(tape[0]->bytes[0], PACKET_HELLO);
	replay();
	ck_assert_uint_eq(node_counter(far, "link_duplicates"), TAPE_MAX - 1);
	world->tap = record_to_far;
	world_run(world, SEC(4));
	replay();
	ck_assert_uint_eq(node_counter(far, "link_out_of_window") +
				  node_counter(far, "link_duplicates"),
			  2 * TAPE_MAX - 1);
	ck_assert_uint_gt(node_counter(far, "link_out_of_window"), TAPE_MAX / 2);
	ck_assert_uint_eq(node_counter(far, "link_handshakes") + node_counter(far, "link_rekeys"),
			  1);
	ck_assert_uint_gt(bytes_within(flow, MSEC(100)), 2000000);
}
END_TEST

START_TEST(a_replay_to_a_restarted_node_opens_nothing)
{
	scene_open(2, slow_lan);
	world->tap = record_to_far;
	scene_pour();
	node_stop(near);
	node_reboot(far);
	node_start(far);
	replay();
	ck_assert_uint_eq(node_counter(far, "links") + node_counter(far, "link_packets_received"),
			  0);
	world_run(world, SEC(4));
	ck_assert_uint_eq(mesh_deadline(far->mesh), NEVER);
}
END_TEST

START_TEST(damaged_packets_are_counted_and_never_delivered)
{
	scene_open(2, slow_lan);
	far->ports[0].wire.corruption = 0.1;
	ck_assert_uint_gt(bytes_within(scene_pour(), MSEC(200)), 2000000);
	ck_assert_uint_gt(node_counter(far, "link_bad_tag"), 100);
}
END_TEST

START_TEST(keys_wear_out_under_load_with_no_loss)
{
	scene_open(2, lan);
	near->settings.rekey_bytes = MIB(1);
	ck_assert_uint_gt(bytes_within(scene_pour(), MSEC(20)), 22000000);
	ck_assert_uint_ge(node_counter(far, "link_rekeys"), 30);
	ck_assert_uint_eq(node_counter(near, "link_chunks_resent"), 0);
}
END_TEST

START_TEST(a_key_is_added_promoted_and_removed_with_no_pause)
{
	scene_open(2, slow_lan);
	struct flow *flow = scene_pour();
	struct cluster_key keys[] = { world->key, world_make_key(world), world->key };
	struct {
		size_t first, count;
	} steps[] = { { 0, 2 }, { 1, 2 }, { 1, 1 } };

	for (size_t i = 0; i < 2 * COUNT_OF(steps); i++) {
		set_keys(i % 2 ? near : far, steps[i / 2].count, keys + steps[i / 2].first);
		ck_assert_uint_gt(bytes_within(flow, MSEC(20)), 450000);
	}
	ck_assert_str_eq(peer_of(near).key, keys[1].fingerprint);
	ck_assert_str_eq(peer_of(far).key, keys[1].fingerprint);
	ck_assert_uint_eq(node_counter(near, "link_handshakes"), 1);
}
END_TEST

START_TEST(removing_a_key_shuts_out_whoever_has_only_that)
{
	scene_open(2, slow_lan);
	struct flow *flow = scene_pour();
	struct cluster_key other = world_make_key(world);

	set_keys(far, 1, &other);
	ck_assert_uint_eq(bytes_within(flow, SEC(31)), 0);
	ck_assert_int_eq(flow->error, EHOSTUNREACH);
}
END_TEST

static bool claim_next_version(struct world *unused, struct packet *packet)
{
	wire_store(packet->bytes + HEADER_LEN, PROTOCOL_VERSION + 1, 2);
	return true;
}

START_TEST(both_ends_name_a_version_mismatch)
{
	scene_open(2, lan);
	near->settings.encrypt = far->settings.encrypt = false;
	world->tap = claim_next_version;
	struct flow *flow = scene_send(100);

	world_run(world, MSEC(1));
	ck_assert_int_eq(peer_of(near).paths[0].verdict, PATH_VERSION_MISMATCH);
	ck_assert_ptr_nonnull(strstr(bad_sources_of(far).worst.cause, "version"));
	ck_assert_uint_eq(node_counter(far, "links"), 0);
	world->tap = NULL;
	world_run(world, MSEC(300));
	ck_assert(flow_is_complete(flow));
	ck_assert_int_eq(peer_of(near).paths[0].verdict, PATH_REACHABLE);
}
END_TEST

static bool claim_unknown_features(struct world *unused, struct packet *packet)
{
	enum { FEATURES_OFFSET = HEADER_LEN + 26 };

	if (packet->bytes[0] < PACKET_FRAMES)
		memset(packet->bytes + FEATURES_OFFSET + 1, 0xff, 3);
	return true;
}

START_TEST(unknown_features_are_ignored)
{
	scene_open(2, lan);
	near->settings.encrypt = far->settings.encrypt = false;
	world->tap = claim_unknown_features;
	struct flow *flow = scene_send(100);

	world_run(world, MSEC(1));
	ck_assert(flow_is_complete(flow));
}
END_TEST

/* They come from one address, or each from another. */
START_TEST(a_flood_of_bad_hellos_is_shed_and_keeps_no_peer_from_rekeying)
{
	enum { FLOOD = 50000 };
	AUTO_FREE struct packet *hello = calloc(1, sizeof(*hello) + 200);

	scene_open(2, lan);
	near->settings.rekey_interval_ns = MSEC(100);
	scene_send(100);
	*hello = (struct packet){ .to = far->ports[0].rail.info.ip, .len = 200 };
	hello->from = hello->to;
	hello->from.bytes[12] = 11;
	hello->bytes[0] = PACKET_HELLO;
	for (int forged = 0; forged < 2; forged++) {
		uint64_t read = node_counter(far, "link_bad_key");
		uint64_t rekeys = node_counter(far, "link_rekeys");

		for (int i = 0; i < FLOOD; i++) {
			wire_store(hello->from.bytes + 13, forged ? i : 0, 2);
			wires_carry(world, hello);
			world_run(world, USEC(20));
		}
		ck_assert_uint_le(node_counter(far, "link_bad_key") - read, forged ? 25000 : 1100);
		ck_assert_uint_ge(node_counter(far, "link_rekeys") - rekeys, 9);
	}
}
END_TEST

/* User 0 has far more to send than the others, and nothing is ever answered. */
START_TEST(the_meter_bounds_hellos_and_lets_no_user_starve_another)
{
	enum { USERS = 3, EACH = 2000, SECONDS = 20 };
	static struct meter_entry entries[USERS][EACH];
	uint64_t sent[USERS] = { 0 }, asked[USERS] = { 0 }, now_ns = SEC(1);
	struct meter_entry *entry;
	struct meter meter;

	scene_open(2, lan);
	meter_init(&meter);
	for (; now_ns < SEC(1 + SECONDS); now_ns += MSEC(1)) {
		uint64_t user = world_chance(world, 0.02) ? 1 + world_below(world, USERS - 1) : 0;

		entry = &entries[user][user ? asked[user] : world_below(world, EACH)];
		asked[user]++;
		sent[user] += meter_admit(&meter, entry, user, world_below(world, 8), now_ns);
		while (meter_deadline(&meter) <= now_ns && (entry = meter_grant(&meter, now_ns))) {
			user = (entry - entries[0]) / EACH;
			sent[user] += meter_admit(&meter, entry, user, 0, now_ns);
		}
		ck_assert_uint_le(meter_backlog(&meter, 1) + meter_backlog(&meter, 2), 5);
	}
	ck_assert_double_eq_tol((double)sent[0], 256 + 100 * SECONDS, 20);
	ck_assert_uint_ge(sent[1] + sent[2] + 5, asked[1] + asked[2]);
	for (size_t i = 0; i < (size_t)USERS * EACH; i++)
		meter_cancel(&meter, &entries[i / EACH][i % EACH]);
	meter_free(&meter);
}
END_TEST

TCase *security_case(void)
{
	return SCENE_CASE(
		"security", another_key_gets_no_reply_and_no_memory_but_is_named,
		a_clear_node_cannot_talk_to_one_that_encrypts, only_clear_text_shows_on_the_wire,
		a_packet_is_sealed_with_the_documented_nonce,
		a_replay_of_everything_disturbs_nothing, a_replay_to_a_restarted_node_opens_nothing,
		damaged_packets_are_counted_and_never_delivered,
		keys_wear_out_under_load_with_no_loss,
		a_key_is_added_promoted_and_removed_with_no_pause,
		removing_a_key_shuts_out_whoever_has_only_that, both_ends_name_a_version_mismatch,
		unknown_features_are_ignored,
		a_flood_of_bad_hellos_is_shed_and_keeps_no_peer_from_rekeying,
		the_meter_bounds_hellos_and_lets_no_user_starve_another);
}
