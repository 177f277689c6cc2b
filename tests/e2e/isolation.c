/* Whatever a client writes to its segment, a box or the control socket hurts only itself.
 * $XPORT_TEST_SEED picks the first seed and $XPORT_TEST_SEEDS how many run. */
#include "proto/control.h"
#include "shm/segment.h"
#include "shm/wakeup.h"
#include "tests/e2e/pair.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum { VANDAL_PORT = 7100, MAPPINGS_MAX = 32, WARM_UP = 60, LEN_MAX = 40000 };

static uint64_t dice;
static atomic_bool *victim_is_warm;

static uint64_t roll(uint64_t sides)
{
	return seeded_below(&dice, sides);
}

struct mapped {
	uint8_t *start;
	size_t size;
	uint64_t offset; /* in the file */
};

/* This process's mappings of the memfds called @name. */
static size_t list_mapped(const char *name, struct mapped *found)
{
	char *lines = shell("grep ' rw-s .*memfd:%s' /proc/%d/maps || true", name, getpid());
	size_t count = 0;

	for (char *line; count < MAPPINGS_MAX && *(line = strsep(&lines, "\n")); count++) {
		uintptr_t start = strtoul(line, &line, 16), end = strtoul(line + 1, &line, 16);

		found[count] = (struct mapped){ (uint8_t *)start, end - start,
						strtoul(line + strlen(" rw-s "), NULL, 16) };
	}
	return count;
}

/* The addresses at which they show @offset. */
static size_t find_mapped(const char *name, uint64_t offset, uint8_t **found)
{
	struct mapped mapped[MAPPINGS_MAX];
	size_t count = 0;

	for (size_t i = list_mapped(name, mapped); i--;)
		if (offset - mapped[i].offset < mapped[i].size)
			found[count++] = mapped[i].start + (offset - mapped[i].offset);
	return count;
}

/* Near misses get past more checks than noise does. */
static void damage(void *bytes, size_t size)
{
	volatile uint32_t *word = (uint32_t *)bytes + roll(size / sizeof(*word));

	for (int tries = 0; !*word && tries < 4; tries++)
		word = (uint32_t *)bytes + roll(size / sizeof(*word));
	if (roll(3))
		*word += (roll(2) ? 1U : -1U) << roll(32);
	else
		*word = roll(2) ? (uint32_t)seeded_next(&dice) : -roll(2);
}

static void damage_segment(struct segment *segment)
{
	uint64_t choice = roll(4);

	if (choice == 0)
		damage(segment, offsetof(struct segment, to_daemon.items) + 64);
	else if (choice == 1)
		damage(&segment->to_client, offsetof(struct event_ring, items));
	else
		damage(segment->first_slots, 3 * sizeof(struct slot_pair));
	event_ring_post(&segment->to_daemon, roll(RING_EVERYTHING + 1), roll(4));
}

static void ring_every_socket(void)
{
	for (int fd = STDERR_FILENO + 1; fd < 64; fd++)
		doorbell_ring(fd);
}

static void converse(struct xport *ep, const struct xport_addr *to, struct checked_stream stream)
{
	struct checked_stream received = stream;

	for (int i = 0; i < WARM_UP; i++) {
		checked_send(&stream, ep, to, 1);
		checked_recv(&received, ep, 1);
	}
}

/* Sets up busy flows in both directions, and then turns on its shared memory. */
static void vandalize(void *argument)
{
	struct pair *pair = argument;
	uint8_t *segment[MAPPINGS_MAX], *arena[MAPPINGS_MAX];
	uint8_t *boxes[MAPPINGS_MAX], *box_arenas[MAPPINGS_MAX];
	struct xport *ep = node_open(pair->from, VANDAL_PORT, NULL);
	struct xport_addr victim = node_addr(pair->to, OTHER_PORT);

	converse(ep, &victim, pair->sent);
	eventually(*victim_is_warm);
	while (!checked_try_send(&pair->sent, ep, &victim, 10))
		;

	size_t box_count = find_mapped("xport-box", 0, boxes);
	size_t box_arena_count = find_mapped("xport-box", BOX_HEAD_BYTES, box_arenas);
	require(find_mapped("xport-segment", 0, segment) &&
			find_mapped("xport-segment", SEGMENT_HEAD_BYTES, arena),
		"no segment is mapped");
	for (uint64_t count = 1 << roll(10); count; count--) {
		if (box_arena_count && roll(2))
			damage(roll(2) ? boxes[roll(box_count)] : box_arenas[roll(box_arena_count)],
			       sizeof(struct box));
		else if (roll(8))
			damage_segment((struct segment *)*segment);
		else
			damage(*arena, KIB(64));
		ring_every_socket();
		if (!roll(16))
			sleep_ms(1);
	}
	raise(SIGSTOP);
}

/* What the vandal sends may be anything, but it comes in the vandal's name. */
static bool serve_vandal(struct xport *victim, const struct xport_addr *vandal)
{
	static char buf[LEN_MAX];
	struct xport_addr from;
	ssize_t len = xport_recv(victim, &from, buf, sizeof(buf), 0);

	if (len == -EMSGSIZE && xport_view(victim, &from, &(const void *){ NULL }, 0) >= 0)
		expect(xport_release(victim), 0);
	require(len < 0 || from.port == VANDAL_PORT, "a forged sender");
	xport_send(victim, vandal, buf, roll(sizeof(buf)), 0);
	return len != -EAGAIN;
}

static bool nobody_spins(const struct node *node, struct xport *victim)
{
	uint64_t cpu_ns = process_cpu_ns(node->pid) + process_cpu_ns(getpid());

	xport_peek(victim, NULL, 200);
	return process_cpu_ns(node->pid) + process_cpu_ns(getpid()) - cpu_ns < MSEC(20);
}

static void expect_everyone_well(struct pair *pair, struct xport *victim)
{
	struct xport_addr to_victim = node_addr(pair->to, OTHER_PORT);
	struct xport_addr vandal = node_addr(pair->from, VANDAL_PORT);

	pair_pass(pair, 50);
	for (int i = 0; serve_vandal(victim, &vandal) || xport_peek(victim, NULL, 20) >= 0; i++)
		require(i < 1000000, "a stopped vandal's messages never end");
	send_text(pair->tx, &to_victim, "still there");
	while (xport_peek(victim, &vandal, PATIENCE_MS) >= 0 && vandal.port == VANDAL_PORT)
		serve_vandal(victim, &vandal);
	expect_text(victim, "still there");
	within_three_tries(nobody_spins(pair->from, victim));
}

START_TEST(scribbling_on_shared_memory)
{
	struct pair pair = pair_connected(_i % WAY_COUNT);
	struct xport *victim = node_open(pair.to, OTHER_PORT, NULL);
	struct xport_addr to_vandal = node_addr(pair.from, VANDAL_PORT);
	struct pair its = pair;

	dice = number_from_env("XPORT_TEST_SEED", 0) + _i;
	pair_use_sizes(&its, 0, LEN_MAX);
	victim_is_warm = shared_memory(sizeof(*victim_is_warm));
	pid_t vandal = child_start(vandalize, &its);
	converse(victim, &to_vandal, its.sent);
	*victim_is_warm = true;
	sleep_ms(roll(MOMENT_MS));
	for (uint64_t since = now_ms(); !process_is_stopped(vandal); pair_pass(&pair, 1)) {
		require(now_ms() - since < PATIENCE_MS, "the vandal never finishes");
		serve_vandal(victim, &to_vandal);
		sleep_ms(1);
	}
	expect_everyone_well(&pair, victim);
	node_restart(pair.from, SIGKILL);
	expect_everyone_well(&pair, victim);
	child_kill(vandal);
	xport_close(victim);
	xport_close(pair.tx);
	xport_close(pair.rx);
	eventually(node_counter(pair.from, "endpoints") == 0);
	eventually(process_memfd_count(pair.from->pid) == 1);
}
END_TEST

/* Or its reader would fault in any amount of memory that no quota counts. */
static void claim_that_the_box_was_taken(void)
{
	uint8_t *boxes[MAPPINGS_MAX];

	require(find_mapped("xport-box", 0, boxes), "no box is mapped");
	store_release(&((struct box *)*boxes)->recall, BOX_TAKEN);
}

/* The inode of the file that is mapped at @address, or "" if none is. */
static const char *file_mapped_at(const void *address)
{
	return shell("awk -v at=%012lx '{ split($1, range, \"-\") }"
		     " at \"\" >= range[1] && at \"\" < range[2] { print $5 }' /proc/%d/maps",
		     (unsigned long)address, getpid());
}

START_TEST(a_sender_cannot_unmap_its_receivers_view)
{
	struct pair pair = pair_connected(WAY_BOX);
	const void *view;

	pair_send(&pair, 1);
	ck_assert_int_ge(xport_view(pair.rx, NULL, &view, PATIENCE_MS), 0);

	const char *file = file_mapped_at(view);
	ck_assert_str_ne(file, "");
	claim_that_the_box_was_taken();
	while (node_counter(pair.to, "fast_boxes_granted") < 2)
		pair_send(&pair, 1);
	sleep_ms(MOMENT_MS);
	expect(xport_flush(pair.rx, NULL, 0), 0);
	ck_assert_str_eq(file_mapped_at(view), file);
}
END_TEST

START_TEST(a_receiver_cannot_unmap_its_senders_reservation)
{
	struct pair pair = pair_connected(WAY_BOX);
	void *room;

	expect(xport_reserve(pair.tx, &pair.addr, 100, &room, PATIENCE_MS), 0);
	claim_that_the_box_was_taken();
	expect(flow_state(pair.tx, &pair.addr).error, 0);
	memset(room, 1, 100);
	expect(xport_commit(pair.tx, 100), 0);
}
END_TEST

/* It starts there, or only ends there. */
START_TEST(a_box_fragment_beyond_the_grant_is_found_out)
{
	struct pair pair = pair_new(WAY_BOX);
	uint8_t *boxes[MAPPINGS_MAX];

	pair.rx_options.events = XPORT_EVENT_GONE;
	pair_connect(&pair);
	pair_use_sizes(&pair, KIB(600), KIB(600));
	pair_send(&pair, 1);
	require(find_mapped("xport-box", 0, boxes), "no box is mapped");

	struct queue *queue = &((struct box *)*boxes)->queue;
	struct fragment *last = &queue->fragments[(queue->fragment_count - 1) % QUEUE_FRAGMENTS];
	if (_i)
		last->length = GIB(1);
	else
		last->block = GIB(1) / BLOCK_BYTES;
	expect(expect_event(pair.rx, XPORT_EVENT_GONE).error, -EPROTO);
}
END_TEST

/* Or what follows the false length would hold the receiver's memory for as long as the liar likes.
 */
START_TEST(a_false_length_is_found_out)
{
	struct pair pair = pair_new(_i ? WAY_NETWORK : WAY_DAEMON);
	uint64_t *payload;

	pair.rx_options.events = XPORT_EVENT_GONE;
	pair_connect(&pair);
	child_pause(pair.from->pid);
	expect(xport_reserve(pair.tx, &pair.addr, 64, (void **)&payload, PATIENCE_MS), 0);
	expect(xport_commit(pair.tx, 64), 0);
	payload[-1] = record_header(RECORD_MESSAGE, MIB(512));
	child_resume(pair.from->pid);
	expect(xport_flush(pair.tx, &pair.addr, PATIENCE_MS), 0);
	expect_silence(pair.rx);

	/* The second of these finds no room, so the flow never falls idle. */
	pair_use_sizes(&pair, MIB(32), MIB(32));
	pair_send(&pair, 1);
	checked_try_send(&pair.sent, pair.tx, &pair.addr, PATIENCE_MS);
	expect(expect_event(pair.rx, XPORT_EVENT_GONE).error, -EPROTO);
}
END_TEST

static void send_noise(int socket)
{
	uint8_t noise[2 * CONTROL_DATAGRAM_MAX];
	size_t len = roll(sizeof(noise)) >> roll(10);

	pattern_fill(noise, len, dice);
	send(socket, noise, len, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* Returns the connection, and leaves the segment in @datagram. */
static int attach_by_hand(const struct node *node, struct control_datagram *datagram)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	Control__Attach attach = CONTROL__ATTACH__INIT;
	int socket = control_connect(node->socket);
	Control__Notice *notice;

	request.version = CONTROL_VERSION;
	request.body_case = CONTROL__REQUEST__BODY_ATTACH;
	request.attach = &attach;
	expect(control_send(socket, &request.base, NULL, 0), 0);
	expect(control_await(socket, PATIENCE_MS), 0);
	expect(control_take_notice(socket, datagram, &notice), 0);
	control__notice__free_unpacked(notice, NULL);
	return socket;
}

START_TEST(noise_and_descriptors_on_the_control_socket)
{
	Control__Request empty = CONTROL__REQUEST__INIT;
	struct pair pair = pair_connected(WAY_DAEMON);
	size_t baseline = process_fd_count(pair.from->pid);
	struct control_datagram datagram;

	empty.version = CONTROL_VERSION;
	for (int i = 0; i < 400; i++) {
		AUTO_CLOSE int socket = i % 2 ? attach_by_hand(pair.from, &datagram)
					      : control_connect(pair.from->socket);

		if (i % 2)
			control_close_fds(&datagram);
		if (!roll(4))
			control_send(socket, &empty.base, (int[]){ STDIN_FILENO, socket }, 2);
		for (uint64_t count = roll(4); count; count--)
			send_noise(socket);
		pair_pass(&pair, 1);
	}
	eventually(process_fd_count(pair.from->pid) <= baseline);
	eventually(process_rests(pair.from->pid));
	ck_assert_uint_gt(node_counter(pair.from, "client_faults"), 0);
}
END_TEST

static void ring_for_ever(void *node)
{
	struct control_datagram datagram;
	int socket = attach_by_hand(node, &datagram);
	struct segment *segment = mmap(NULL, sizeof(*segment), PROT_READ | PROT_WRITE, MAP_SHARED,
				       datagram.fds[0], 0);

	for (;;) {
		event_ring_post(&segment->to_daemon, RING_EVERYTHING, 0);
		doorbell_ring(socket);
	}
}

START_TEST(a_client_that_rings_for_ever_starves_nobody)
{
	struct pair pair = pair_connected(_i);
	pid_t ringer = child_start(ring_for_ever, pair.from);

	eventually(process_cpu_ns(ringer) > MSEC(20));
	pair_pass(&pair, 200);
	xport_close(node_open(pair.from, 0, NULL));
	child_pause(ringer);
	eventually(process_rests(pair.from->pid));
}
END_TEST

START_TEST(one_false_count_of_events_keeps_no_daemon_busy)
{
	struct node *node = node_start(node_new());
	struct control_datagram datagram;
	int socket = attach_by_hand(node, &datagram);
	struct segment *segment = mmap(NULL, sizeof(*segment), PROT_READ | PROT_WRITE, MAP_SHARED,
				       datagram.fds[0], 0);
	uint64_t before = process_cpu_ns(node->pid);

	segment->to_daemon.posted = UINT32_MAX;
	doorbell_ring(socket);
	eventually(process_rests(node->pid) || process_cpu_ns(node->pid) - before > SEC(1));
	ck_assert_uint_lt(process_cpu_ns(node->pid) - before, SEC(1));
}
END_TEST

START_TEST(a_segment_cannot_be_resized_or_sealed_against_the_daemon)
{
	struct control_datagram datagram;

	attach_by_hand(node_start(node_new()), &datagram);
	expect(ftruncate(datagram.fds[0], 0), -1);
	expect(ftruncate(datagram.fds[0], (off_t)GIB(1000)), -1);
	expect(fcntl(datagram.fds[0], F_ADD_SEALS, F_SEAL_FUTURE_WRITE), -1);
}
END_TEST

/* Looks through all the shared memory that it has, pages in use or not. */
static void snoop(void *argument)
{
	struct pair *pair = argument;
	struct mapped mapped[MAPPINGS_MAX];
	struct xport *ep = node_open(pair->to, OTHER_PORT, NULL);

	checked_recv(&pair->received, ep, 3000);

	size_t count = list_mapped("xport-", mapped);
	require(count >= 2, "nothing is mapped");
	for (size_t i = 0; i < count; i++)
		require(!memmem(mapped[i].start, MIN(mapped[i].size, MIB(64)), "####", 4),
			"another's message shows");
}

START_TEST(reused_memory_shows_nothing_of_other_flows)
{
	struct pair pair = pair_connected(_i);
	void *room;

	/* The next flow gets the memory that this one leaves behind, marks and all. */
	expect(xport_reset(pair.tx, &pair.addr), 0);
	expect(xport_reserve(pair.tx, &pair.addr, KIB(500), &room, PATIENCE_MS), 0);
	memset(room, '#', KIB(500));
	expect(xport_cancel(pair.tx), 0);
	expect(xport_reset(pair.tx, &pair.addr), 0);
	eventually(node_counter(pair.from, "flows_out") == 0);

	pair.addr.port = OTHER_PORT;
	pair_use_sizes(&pair, 0, 200);
	pid_t snooper = child_start(snoop, &pair);
	pair_send(&pair, 3000);
	child_wait(snooper);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(scribbling_on_shared_memory, (int)number_from_env("XPORT_TEST_SEEDS", 12));
	harness_add_loop(a_false_length_is_found_out, 2);
	harness_add(a_sender_cannot_unmap_its_receivers_view);
	harness_add(a_receiver_cannot_unmap_its_senders_reservation);
	harness_add_loop(a_box_fragment_beyond_the_grant_is_found_out, 2);
	harness_add(noise_and_descriptors_on_the_control_socket);
	add_each_way(a_client_that_rings_for_ever_starves_nobody);
	harness_add(one_false_count_of_events_keeps_no_daemon_busy);
	harness_add(a_segment_cannot_be_resized_or_sealed_against_the_daemon);
	add_each_way(reused_memory_shows_nothing_of_other_flows);
	return harness_run(argc, argv);
}
