/* The driver's flow control, under seeded random schedules of two ends that send, poll and sleep;
 * and the settings that would deadlock it. No device is needed. */
#include "daemon/drivers/dapl/credits.h"
#include "daemon/config/config.h"
#include "tests/e2e/harness/harness.h"

enum { WIRE_MAX = 64, PACKETS = 100, SEEDS = 20000 };

struct end {
	struct credits credits;
	struct greeting settings;
	uint32_t slots; /* of its own window */
	struct end *peer;
	struct header inbox[WIRE_MAX]; /* in order of arrival */
	uint32_t arrived, taken;
	uint32_t messages_waiting, slots_waiting;
	uint32_t sent, received, controls;
};

static unsigned seed, state;
static bool bulk;

static uint32_t pick(uint32_t least, uint32_t most)
{
	return least + (uint32_t)rand_r(&state) % (most - least + 1);
}

static void transmit(struct end *end, enum transfer transfer)
{
	struct end *peer = end->peer;

	peer->inbox[peer->arrived++ % WIRE_MAX] = credits_spend(&end->credits, transfer);
	peer->messages_waiting += transfer != TRANSFER_EAGER;
	peer->slots_waiting += transfer == TRANSFER_EAGER || transfer == TRANSFER_BULK;
	require(peer->messages_waiting <= le16toh(peer->settings.num_recvs) + 0U + CONTROL_RECEIVES,
		"seed %u: a message found no receive", seed);
	require(peer->slots_waiting <= peer->slots, "seed %u: a slot was overwritten", seed);
}

static bool send_control(struct end *end)
{
	if (!credits_want_control(&end->credits))
		return false;
	require(++end->controls < 100 * PACKETS, "seed %u: control messages never end", seed);
	transmit(end, TRANSFER_CONTROL);
	return true;
}

static bool send_packet(struct end *end)
{
	bool message = credits_have(&end->credits, CREDIT_MESSAGE);
	bool slot = credits_have(&end->credits, CREDIT_SLOT);
	bool eager = !bulk && slot && end->credits.peer_polls;

	if (end->sent == PACKETS || !(bulk ? message && slot : message || eager))
		return false;
	end->sent++;
	transmit(end, eager		   ? TRANSFER_EAGER
		      : bulk && pick(0, 1) ? TRANSFER_BULK
					   : TRANSFER_PACKET);
	return true;
}

/* Eager transfers are seen only by polling, or on the way to a message behind them. */
static bool receive(struct end *end)
{
	if (end->taken == end->arrived || !(end->messages_waiting || end->credits.polling))
		return false;

	const struct header *header = &end->inbox[end->taken++ % WIRE_MAX];
	require(credits_accept(&end->credits, header), "seed %u: a header was refused", seed);
	end->messages_waiting -= header->transfer != TRANSFER_EAGER;
	end->slots_waiting -=
		header->transfer == TRANSFER_EAGER || header->transfer == TRANSFER_BULK;
	end->received += header->transfer != TRANSFER_CONTROL;
	if (!bulk && header->transfer == TRANSFER_PACKET && pick(0, 1))
		end->credits.polling = true;
	credits_free(&end->credits, header->transfer);
	return true;
}

static bool doze(struct end *end)
{
	bool was_polling = end->credits.polling;

	end->credits.polling = false;
	return was_polling;
}

static void start(struct end ends[2])
{
	for (int i = 0; i < 2; i++)
		ends[i] = (struct end){ .peer = &ends[!i],
					.slots = pick(1, 6),
					.sent = pick(0, 2) ? 0 : PACKETS,
					.settings = { .num_sends = htole16(pick(1, 6)),
						      .num_recvs = htole16(pick(1, 6)) } };
	for (struct end *end = ends; end < ends + 2; end++) {
		credits_start(&end->credits, &end->settings, &end->peer->settings, pick(1, 6));
		end->credits.in[CREDIT_SLOT].threshold = pick(1, end->slots);
		end->credits.out[CREDIT_SLOT].limit = end->peer->slots;
		end->peer->received = end->sent;
	}
}

START_TEST(no_schedule_overruns_deadlocks_or_chatters)
{
	static bool (*const steps[])(struct end *) = { send_packet, send_control, receive, doze };
	const uint32_t choices = 2 * COUNT_OF(steps);
	struct end ends[2];

	for (seed = 0; seed < SEEDS; seed++) {
		state = seed;
		bulk = seed % 4 == 0;
		start(ends);
		/* Any step that can be taken may be the next, until none can. */
		for (uint32_t step = 0, stuck = 0; stuck < choices;) {
			bool moved = steps[step / 2](&ends[step % 2]);

			stuck = moved ? 0 : stuck + 1;
			step = moved ? pick(0, choices - 1) : (step + 1) % choices;
		}
		require(ends[0].received == PACKETS && ends[1].received == PACKETS,
			"seed %u: stuck at %u and %u packets", seed, ends[0].received,
			ends[1].received);
	}
}
END_TEST

static const struct {
	const char *allowed[2], *refused[2];
} combinations[] = {
	{ { "dapl.num_sends=3", "dapl.sr_win=3" }, { "dapl.num_sends=3", "dapl.sr_win=4" } },
	{ { "dapl.num_recvs=3", "dapl.sr_win=3" }, { "dapl.num_recvs=3", "dapl.sr_win=4" } },
	{ { "dapl.eager_rdma_num=9", "dapl.eager_rdma_win=9" },
	  { "dapl.eager_rdma_num=9", "dapl.eager_rdma_win=10" } },
	{ { "dapl.free_list_max=-1", "dapl.free_list_num=9" },
	  { "dapl.free_list_max=8", "dapl.free_list_num=9" } },
	{ { "dapl.if_include=a", "dapl.if_exclude=" },
	  { "dapl.if_include=a", "dapl.if_exclude=b" } },
};

START_TEST(settings_that_cannot_work_together_are_refused)
{
	static struct config config;
	struct config_sources sources = { .overrides = combinations[_i].allowed,
					  .override_count = 2 };

	ck_assert(config_load(&config, &sources));
	sources.overrides = combinations[_i].refused;
	ck_assert(!config_load(&config, &sources));
}
END_TEST

int main(int argc, char **argv)
{
	harness_add(no_schedule_overruns_deadlocks_or_chatters);
	harness_add_loop(settings_that_cannot_work_together_are_refused, COUNT_OF(combinations));
	return harness_run(argc, argv);
}
