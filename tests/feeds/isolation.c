/* What other users of a feed can see of it, and do to it. */
#include "shm/segment.h"
#include "shm/wakeup.h"
#include "tests/ctl/expect.h"
#include "tests/feeds/rig.h"

#include <sys/socket.h>

#define NEWEST XPORT_FEED_NEWEST

enum { NOBODY = 65534, STRANGER = 60001, DAMAGES = 1500 };

/* It may read any folder, so that it finds the build. */
static char *as_user(uid_t uid, const char *command)
{
	return text("setpriv --reuid %u --regid %u --clear-groups --inh-caps +dac_read_search "
		    "--ambient-caps +dac_read_search %s",
		    uid, uid, command);
}

static struct feed_rig rig_for_everyone(int placement)
{
	struct feed_rig rig = rig_new(placement);

	node_set(rig.from, "control.mode=0666");
	node_set(rig.to, "control.mode=0666");
	rig_start(&rig);
	node_enter(rig.to);
	return rig;
}

START_TEST(only_an_allowed_user_reads_a_feed_or_sees_it_listed)
{
	struct feed_rig rig = rig_for_everyone(_i);
	struct xport_options options = XPORT_OPTIONS_INIT;
	char *subscribe = text("xportctl subscribe %s:%d/%d", rig.from->address, PORT, TOPIC);

	options.allow = text("%d", NOBODY);
	rig.publisher = node_open(rig.from, PORT, &options);
	rig_publish(&rig, 0, -1);

	pid_t allowed = shell_start("exec %s >copy", as_user(NOBODY, subscribe));
	expect(xport_await_subscribers(rig.publisher, &rig.own, 1, PATIENCE_MS), 1);
	expect(xport_send(rig.publisher, &rig.own, "secret", 6, PATIENCE_MS), 0);
	expect_output(1, as_user(STRANGER, subscribe), "not allowed");
	expect_json(as_user(STRANGER, "xportctl status --json"), ".feeds == []");
	eventually(json_holds(as_user(NOBODY, "xportctl status --json"), ".feeds | length == 1"));
	rig_close_publisher(&rig);
	child_wait(allowed);
	shell("echo secret | cmp - copy");
}
END_TEST

static struct segment *find_own_segment(void)
{
	char *address = shell("awk '/xport-segment/ && $3 == \"00000000\" { print $1; exit }' "
			      "/proc/%d/maps",
			      getpid());

	return (struct segment *)strtoul(address, NULL, 16);
}

static int find_own_socket(void)
{
	int fd = 0, type = 0;

	while (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) }) ||
	       type != SOCK_SEQPACKET)
		ck_assert_int_lt(++fd, 1024);
	return fd;
}

/* Subscribes, publishes for itself, and then changes one word of those three slots at a time. */
static void damage_own_slots(void *argument)
{
	const struct feed_rig *rig = argument;
	struct xport *ep = node_open(rig->to, 0, NULL);
	uint64_t dice = number_from_env("XPORT_TEST_SEED", 1);
	struct xport_addr own;

	expect(xport_publish(ep, TOPIC, NULL, &own), 0);
	expect(xport_subscribe(ep, &own, NULL, PATIENCE_MS), 0);
	expect(xport_subscribe(ep, &rig->feed, NULL, PATIENCE_MS), 0);
	expect(xport_send(ep, &own, "own", 3, PATIENCE_MS), 0);

	struct segment *segment = find_own_segment();
	int socket = find_own_socket();
	for (int i = 0; i < DAMAGES; i++, usleep(500)) {
		uint32_t index = seeded_below(&dice, 3), noise = seeded_next(&dice);
		struct feed_slot *slot = &segment->first_slots[index].feed;
		volatile uint32_t *word = (uint32_t *)slot + seeded_below(&dice, sizeof(*slot) / 4);

		*word = noise % 4 == 0 ? noise : noise % 4 == 1 ? 0 : *word + (noise >> 2) % 9;
		store_release(i % 2 ? &slot->reports : &slot->parks, i);
		event_ring_post(&segment->to_daemon, RING_FEED_SLOT, index);
		doorbell_ring(socket);
	}
}

START_TEST(a_client_that_damages_its_slots_harms_no_other)
{
	struct feed_rig rig = rig_started(_i);
	pid_t vandal = child_start(damage_own_slots, &rig);

	rig_publish(&rig, SMALL_LOG, 400);

	struct xport *rx = rig_subscribe(&rig, NEWEST, NEWEST);
	while (child_is_running(vandal)) {
		rig_send(&rig, 1);
		expect_numbers(rx, rig.sent - 1, rig.sent);
	}
	child_wait(vandal);
	xport_close(rx);
	rig_close_publisher(&rig);
	eventually(!node_counter(rig.from, "feed_logs") && !node_counter(rig.to, "feed_logs"));
}
END_TEST

int main(int argc, char **argv)
{
	if (!geteuid())
		add_each_placement(only_an_allowed_user_reads_a_feed_or_sees_it_listed);
	add_each_placement(a_client_that_damages_its_slots_harms_no_other);
	return harness_run(argc, argv);
}
