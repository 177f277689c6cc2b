#include "daemon/endpoints/channel.h"

#include "daemon/base/random.h"
#include "shm/wakeup.h"

enum { SLOTS_PER_TURN = 256 };

void channels_init(struct client_channels *all, struct endpoint_counters *counters)
{
	/* A random epoch, or a client could take it for one that it has already told. */
	*all = (struct client_channels){ .counters = counters,
					 .epoch = (uint32_t)random_id() << 1 };
	TAILQ_INIT(&all->polled);
	TAILQ_INIT(&all->to_wake);
}

void channel_open(struct client_channel *channel, struct client_channels *all,
		  struct segment *segment, int socket)
{
	*channel = (struct client_channel){ .all = all,
					    .segment = segment,
					    .socket = socket,
					    .told = WAKEUP_UNSEEN,
					    .progress = load_relaxed(&segment->progress) };
}

void channel_hang_up(struct client_channel *channel)
{
	channel->socket = -1;
}

void channel_close(struct client_channel *channel)
{
	DELIST(&channel->all->polled, channel, in_polled);
	DELIST(&channel->all->to_wake, channel, in_to_wake);
}

void channel_poll_for_a_while(struct client_channel *channel)
{
	channel->was_busy = true;
	ENLIST(&channel->all->polled, channel, in_polled);
}

void channel_post(struct client_channel *channel, enum ring_event_kind kind, uint32_t slot)
{
	event_ring_post(&channel->segment->to_client, kind, slot);
	channel->was_posted_to = true;
	ENLIST(&channel->all->to_wake, channel, in_to_wake);
}

void channel_note_progress(struct client_channel *channel)
{
	channel->progressed = true;
	ENLIST(&channel->all->to_wake, channel, in_to_wake);
}

bool channel_take(struct client_channel *channel, struct ring_event *event)
{
	return channel->socket >= 0 && event_ring_take(&channel->segment->to_daemon, event);
}

void channel_request_scan(struct client_channel *channel)
{
	/* One that is under way has passed some slots already. */
	channel->scans_due = channel->scan_at ? 2 : 1;
	channel_poll_for_a_while(channel);
}

void channel_scan(struct client_channel *channel,
		  bool (*look)(struct client_channel *channel, uint32_t slot))
{
	for (int i = 0; channel->scans_due && i < SLOTS_PER_TURN; i++) {
		if (!look(channel, channel->scan_at++)) {
			channel->scan_at = 0;
			channel->scans_due--;
		}
	}
}

static void wake(struct client_channel *channel)
{
	struct client_channels *all = channel->all;
	struct segment *segment = channel->segment;
	bool progressed = channel->progressed, was_posted_to = channel->was_posted_to;

	channel->progressed = channel->was_posted_to = false;
	if (channel->socket < 0)
		return;
	if (progressed)
		store_release(&segment->progress, ++channel->progress);
	/* Pairs with waiter_end_arming(): it sees the progress or we see that it cares. */
	fence_full();

	bool rings = (was_posted_to || (progressed && load_relaxed(&segment->wants_progress))) &&
		     wakeup_needed(&segment->to_client.need_wakeup, &channel->told);
	if (rings) {
		store_if_changed(&segment->daemon_wants_coalescing, ringer_note(&all->ringer));
		doorbell_ring(channel->socket);
		all->counters->client_wakeups++;
	}
	store_if_changed(&segment->daemon_cpu, all->cpu);
	if (load_relaxed(&segment->client_cpu) == all->cpu) {
		enum core_demand demand = was_posted_to ? DEMAND_MESSAGE : DEMAND_BUSY;

		/* One that was rung and no longer waits may have run already. */
		if (rings && !load_relaxed(&segment->client_waits))
			demand = DEMAND_POSSIBLE;
		all->handed = MAX(all->handed, demand);
	}
	channel_poll_for_a_while(channel);
}

void channels_wake(struct client_channels *all)
{
	struct client_channel *channel;

	while ((channel = TAILQ_FIRST(&all->to_wake))) {
		DELIST(&all->to_wake, channel, in_to_wake);
		wake(channel);
	}
}

static bool has_asked_for_doorbell(const struct client_channel *channel)
{
	uint32_t epoch = load_relaxed(&channel->segment->to_client.need_wakeup);

	return epoch && epoch != channel->told;
}

enum core_demand channels_want_core(struct client_channels *all)
{
	enum core_demand demand = all->handed;

	all->handed = DEMAND_NONE;
	for (const struct client_channel *at = TAILQ_FIRST(&all->polled); at && !demand;
	     at = TAILQ_NEXT(at, in_polled))
		if (at->socket >= 0 && load_relaxed(&at->segment->client_cpu) == all->cpu &&
		    !load_relaxed(&at->segment->client_waits))
			demand = has_asked_for_doorbell(at) ? DEMAND_POSSIBLE : DEMAND_BUSY;
	return demand;
}

static bool has_work(const struct client_channel *channel)
{
	return channel->scans_due ||
	       (channel->socket >= 0 && (event_ring_pending(&channel->segment->to_daemon) ||
					 load_relaxed(&channel->segment->closed)));
}

bool channels_poll(struct client_channels *all, void (*serve)(struct client_channel *channel))
{
	bool worked = false;

	all->cpu = current_cpu();
	for (struct client_channel *channel = TAILQ_FIRST(&all->polled), *next; channel;
	     channel = next) {
		next = TAILQ_NEXT(channel, in_polled);
		if (!has_work(channel))
			continue;
		store_if_changed(&channel->segment->daemon_cpu, all->cpu);
		worked = channel->was_busy = true;
		serve(channel);
	}
	return worked;
}

bool channels_cool(struct client_channels *all, bool everyone)
{
	struct client_channel *channel, *next;

	TAILQ_FOREACH(channel, &all->polled, in_polled) {
		channel->was_busy &= !everyone;
		if (!channel->was_busy)
			wakeup_request(&channel->segment->to_daemon.need_wakeup, &all->epoch);
	}
	fence_full();
	for (channel = TAILQ_FIRST(&all->polled); channel; channel = next) {
		next = TAILQ_NEXT(channel, in_polled);
		if (!channel->was_busy && !has_work(channel))
			DELIST(&all->polled, channel, in_polled);
		channel->was_busy = false;
	}
	return TAILQ_EMPTY(&all->polled);
}
