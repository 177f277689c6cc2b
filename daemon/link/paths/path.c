#include "daemon/link/paths/path.h"
#include "daemon/base/log.h"

#define SILENCE_NS MSEC(300)
#define BLOCKED_MIN_NS USEC(4)
#define BLOCKED_MAX_NS MSEC(250)
#define SEARCH_AGAIN_NS SEC(10)
#define DORMANT_AFTER_NS MSEC(20)

enum { PINGS_PER_STEP = 4, PING_STEPS_MAX = 8, DOUBLINGS_MAX = 16 };

struct path_observer {
	struct sent_observer observer;
	struct path *path;
};

/* A node polls for twice as long as its peer relies on it. */
static uint64_t dormant_after_ns(const struct path *path)
{
	return DORMANT_AFTER_NS + recovery_rtt(&path->recovery)->smoothed_ns;
}

static void tell_streams(struct path_owner *owner, const struct sent_record *record,
			 uint64_t packets, enum fate fate)
{
	if (fate == FATE_ACKED) {
		if (record->kind == FRAME_OFFER || record->kind == FRAME_CLOSE)
			out_streams_on_acked(owner->out, record);
	} else if (record->kind >= FRAME_OFFER && record->kind <= FRAME_CLOSE) {
		out_streams_on_lost(owner->out, record, packets);
	} else if (record->kind < FRAME_TYPES) {
		in_streams_on_lost(owner->in, record);
	}
}

static void on_fate(struct sent_observer *observer, const struct sent_record *record,
		    uint64_t packets, enum fate fate)
{
	struct path *path = CONTAINER_OF(observer, struct path_observer, observer)->path;
	struct path_counters *counters = &path->owner->rails->counters;
	uint32_t lost = fate == FATE_LOST ? __builtin_popcountll(packets) : 0;

	tell_streams(path->owner, record, packets, fate);
	path->owner->totals.tail_probes += fate == FATE_OVERDUE;
	counters->link_timeout_retransmits += fate == FATE_OVERDUE;
	/* Silence says nothing of sizes, or of loss. */
	if (fate != FATE_ACKED && fate != FATE_LOST)
		return;
	if (record->kind == SENT_SIZE_PROBE)
		mtu_on_probe(&path->mtu, record->data_len, lost);
	if (!record->packet_len)
		return;
	mtu_on_data(&path->mtu, record->packet_len, lost);
	path->packets_lost += lost;
	counters->link_fast_retransmits += lost;
}

static void follow_packet_size(struct path *path, uint64_t now_ns)
{
	recovery_set_packet_len(&path->recovery, path->mtu.works);
	if (path->mtu.trying) {
		path->searched_ns = now_ns;
	} else if (!path->proven) {
		path->proven = true;
		path->owner->changed = true;
	}
}

static void lose_all(struct path *path)
{
	struct path_observer watcher = { { on_fate }, path };

	recovery_abandon(&path->recovery, &watcher.observer);
	path->mtu.probe_due = path->mtu.trying;
}

static void report(const struct path *path, int priority, const char *what)
{
	if (path->owner->peer)
		log_at(priority, "path to %s by %s %s", ip_format(path->owner->peer).text,
		       path->rail ? path->rail->name : "a rail that has gone", what);
}

void path_start(struct path *path, const struct recovery_origin *origin, uint32_t packet_max)
{
	mtu_init(&path->mtu, PACKET_MIN, packet_max);
	recovery_init(&path->recovery, origin, path->mtu.works);
	path->silent = !path->route;
	path->awaited = path->route;
}

void path_fall_silent(struct path *path)
{
	if (path->silent)
		return;
	path->owner->totals.paths_lost += path->crossed;
	path->owner->rails->counters.link_paths_lost += path->crossed;
	report(path, LOG_WARNING, path->crossed ? "has fallen silent" : "does not answer");
	lose_all(path);
	path->silent = true;
	path->carries = false;
	path->awaited = false;
	path->pinged_ns = path->pings = path->prompted_pings = 0;
	path->owner->changed = true;
}

static void revive(struct path *path)
{
	report(path, LOG_INFO, "answers again");
	path->silent = false;
	recovery_restart(&path->recovery);
	path->owner->changed = true;
}

void path_probe(struct path *path)
{
	recovery_set_ping_due(&path->recovery, CHANNEL_DATA, true);
	path->awaited = path->route;
	mtu_search(&path->mtu);
}

static void on_answer(struct path *path, enum channel channel)
{
	path->blocked[channel] = (struct backpressure){ 0 };
	if (channel != CHANNEL_DATA)
		return;
	path->crossed = true;
	path->awaited &= path->mtu.trying != 0;
	if (path->silent && path->route)
		revive(path);
}

enum ack_result path_on_ack(struct path *path, const struct frame *ack, uint64_t now_ns)
{
	struct path_observer watcher = { { on_fate }, path };
	enum ack_result result = recovery_on_ack(&path->recovery, ack, now_ns, &watcher.observer);

	path->owner->rails->counters.link_acks_received++;
	if (result == ACK_INVALID)
		return result;
	follow_packet_size(path, now_ns);
	if (result == ACK_NEW)
		on_answer(path, (enum channel)ack->ack.channel);
	return result;
}

void path_on_packets(struct path *path, enum channel channel, struct range numbers,
		     enum ack_need need, uint64_t now_ns)
{
	path->heard_ns = now_ns;
	path_keep_polling(path, now_ns);
	if (path->dormant) {
		path->dormant = false;
		path->owner->changed = true;
	}
	recovery_on_packets(&path->recovery, channel, numbers, need, now_ns);
}

void path_on_refusal(struct path *path, enum channel channel, uint64_t now_ns)
{
	struct backpressure *blocked = &path->blocked[channel];

	if (!blocked->since_ns)
		blocked->since_ns = now_ns;
	blocked->until_ns =
		now_ns + MIN(BLOCKED_MIN_NS + (now_ns - blocked->since_ns) / 4, BLOCKED_MAX_NS);
	path->owner->rails->counters.link_rail_stalls++;
	if (now_ns - blocked->since_ns >= SILENCE_NS)
		path_fall_silent(path);
}

void path_keep_polling(struct path *path, uint64_t now_ns)
{
	struct rails *rails = path->owner->rails;

	if (path->polled && path->route && path->route->rail->wait_fd < 0)
		rails->poll_until_ns =
			MAX(rails->poll_until_ns, now_ns + 2 * dormant_after_ns(path));
}

bool path_on_sent(struct path *path, enum channel channel, uint64_t bytes, uint64_t now_ns)
{
	recovery_on_sent(&path->recovery, channel, bytes, now_ns);
	path_keep_polling(path, now_ns);
	return path->polled && now_ns - path->heard_ns > DORMANT_AFTER_NS / 2;
}

static void run_channel_timers(struct path *path, enum channel channel, uint64_t peer_timeout_ns,
			       struct alarm *alarm)
{
	struct recovery *recovery = &path->recovery;
	struct backpressure *blocked = &path->blocked[channel];
	uint64_t unanswered_ns = recovery_unanswered_ns(recovery, channel);

	if (blocked->until_ns && alarm_due(alarm, blocked->until_ns))
		blocked->until_ns = 0;
	if (path->silent || !unanswered_ns)
		return;
	if (alarm_due(alarm, unanswered_ns +
				     MAX(SILENCE_NS, 4 * rtt_timeout_ns(recovery_rtt(recovery))))) {
		path_fall_silent(path);
	} else if (alarm_due(alarm, recovery_loss_deadline(recovery, channel,
							   retry_pause_ns(peer_timeout_ns) / 4))) {
		struct path_observer watcher = { { on_fate }, path };

		recovery_on_loss_timer(recovery, channel, alarm->now_ns, &watcher.observer);
		follow_packet_size(path, alarm->now_ns);
	}
}

/* Less often the longer it has been silent or had no use, since a peer that is only overloaded
 * must be left room to recover. A packet from the peer brings the next ping forward. */
static void ping_while_silent(struct path *path, bool leads, uint64_t peer_timeout_ns,
			      struct alarm *alarm)
{
	uint64_t idle_ns = path->pinged_ns - MIN(path->owner->data_ns, path->pinged_ns);
	uint64_t keepalive_ns = keepalive_pause_ns(peer_timeout_ns);
	uint64_t interval_ns = retry_pause_ns(peer_timeout_ns);
	bool is_prompted = path->heard_ns > path->pinged_ns;

	if (!path->awaited)
		interval_ns *= MIN(1 + path->pings / PINGS_PER_STEP, PING_STEPS_MAX);
	if (!leads && !path->awaited) {
		if (!path_owner_has_streams(path->owner) || (path->polled && idle_ns > SEC(1)))
			return;
		interval_ns = MAX(interval_ns, MIN(idle_ns / 4, keepalive_ns));
	}
	interval_ns = MIN(interval_ns, keepalive_ns);
	if (is_prompted)
		interval_ns = MIN(interval_ns, rtt_timeout_ns(recovery_rtt(&path->recovery))
						       << path->prompted_pings);
	if (!alarm_due(alarm, alarm_align(path->pinged_ns + interval_ns, interval_ns / 4)))
		return;
	lose_all(path);
	path->pinged_ns = alarm->now_ns;
	path->pings++;
	path->prompted_pings += is_prompted && path->prompted_pings < DOUBLINGS_MAX;
	recovery_set_ping_due(&path->recovery, CHANNEL_DATA, true);
}

static void run_dormancy(struct path *path, struct alarm *alarm)
{
	if (recovery_is_waiting(&path->recovery) ||
	    recovery_ping_due(&path->recovery, CHANNEL_DATA))
		return;
	if (path->dormant && path->owner->data_ns > path->heard_ns + DORMANT_AFTER_NS) {
		recovery_set_ping_due(&path->recovery, CHANNEL_DATA, true);
		alarm->rang = true;
	} else if (!path->dormant && alarm_due(alarm, path->heard_ns + dormant_after_ns(path))) {
		path->dormant = true;
		path->owner->changed = true;
	}
}

void path_run_timers(struct path *path, bool leads, uint64_t peer_timeout_ns, struct alarm *alarm)
{
	if (!path->route)
		return;
	if (alarm_due(alarm, recovery_send_deadline(&path->recovery)))
		recovery_on_send_timer(&path->recovery, alarm->now_ns);
	run_channel_timers(path, CHANNEL_PRIORITY, peer_timeout_ns, alarm);
	run_channel_timers(path, CHANNEL_DATA, peer_timeout_ns, alarm);
	if (path->silent) {
		ping_while_silent(path, leads, peer_timeout_ns, alarm);
		return;
	}
	if (path->polled)
		run_dormancy(path, alarm);
	if (path->mtu.works < path->mtu.ceiling && !path->mtu.trying &&
	    path->owner->data_ns > path->searched_ns + SEARCH_AGAIN_NS) {
		mtu_search(&path->mtu);
		alarm->rang = true;
	}
}
