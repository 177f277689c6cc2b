#include "daemon/base/log.h"
#include "daemon/link/link.h"

#define SILENCE_NS MSEC(300)
#define BLOCKED_MIN_NS USEC(4)
#define SEARCH_AGAIN_NS SEC(10)
#define DORMANT_AFTER_NS MSEC(20)

struct path_observer {
	struct sent_observer observer;
	struct path *path;
};

static uint64_t now_of(const struct path *path)
{
	return path->link->mesh->now_ns;
}

/* A node polls for twice as long as its peer relies on it. */
static uint64_t dormant_after_ns(const struct path *path)
{
	return DORMANT_AFTER_NS + recovery_rtt(&path->recovery)->smoothed_ns;
}

static void tell_streams(struct link *link, const struct sent_record *record, uint64_t packets,
			 enum fate fate)
{
	if (fate == FATE_ACKED) {
		if (record->kind == FRAME_OFFER || record->kind == FRAME_CLOSE)
			out_streams_on_acked(&link->out, record);
	} else if (record->kind >= FRAME_OFFER && record->kind <= FRAME_CLOSE) {
		out_streams_on_lost(&link->out, record, packets);
	} else if (record->kind < FRAME_TYPES) {
		in_streams_on_lost(&link->in, record);
	}
}

static void on_fate(struct sent_observer *observer, const struct sent_record *record,
		    uint64_t packets, enum fate fate)
{
	struct path *path = CONTAINER_OF(observer, struct path_observer, observer)->path;
	struct link *link = path->link;
	uint32_t lost = fate == FATE_LOST ? __builtin_popcountll(packets) : 0;

	tell_streams(link, record, packets, fate);
	link->mesh->counters.link_timeout_retransmits += fate == FATE_OVERDUE;
	/* Silence says nothing of sizes, or of loss. */
	if (fate != FATE_ACKED && fate != FATE_LOST)
		return;
	if (record->kind == SENT_SIZE_PROBE)
		mtu_on_probe(&path->mtu, record->data_len, lost);
	if (!record->packet_len)
		return;
	mtu_on_data(&path->mtu, record->packet_len, lost);
	path->packets_lost += lost;
	link->packets_lost += lost;
	link->mesh->counters.link_fast_retransmits += lost;
}

static void follow_packet_size(struct path *path)
{
	recovery_set_packet_len(&path->recovery, path->mtu.works);
	if (path->mtu.trying) {
		path->searched_ns = now_of(path);
	} else if (!path->proven) {
		path->proven = true;
		link_choose_paths(path->link);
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
	if (path->link->path_count > 1)
		log_at(priority, "path to %s by %s %s", ip_format(&path->link->remote).text,
		       path->rail ? path->rail->name : "a rail that has gone", what);
}

void path_start(struct path *path, const struct recovery_origin *origin, uint32_t packet_max)
{
	mtu_init(&path->mtu, MIN(PRIORITY_PACKET_MAX, packet_max), packet_max);
	recovery_init(&path->recovery, origin, path->mtu.works);
	path->silent = !path->route;
}

void path_fall_silent(struct path *path)
{
	if (path->silent)
		return;
	path->link->mesh->counters.link_paths_lost += path->crossed;
	report(path, LOG_WARNING, path->crossed ? "has fallen silent" : "does not answer");
	lose_all(path);
	path->silent = true;
	path->awaited = false;
	path->pinged_ns = 0;
	link_choose_paths(path->link);
}

static void revive(struct path *path)
{
	report(path, LOG_INFO, "answers again");
	path->silent = false;
	recovery_restart(&path->recovery);
	link_choose_paths(path->link);
}

void path_probe(struct path *path)
{
	recovery_set_ping_due(&path->recovery, CHANNEL_DATA, true);
	path->awaited = path->route;
	mtu_search(&path->mtu);
}

static void on_answer(struct path *path, enum channel channel)
{
	struct link *link = path->link;

	path->crossed = true;
	path->blocked[channel] = (struct backpressure){ 0 };
	if (channel == CHANNEL_DATA) {
		path->awaited &= path->mtu.trying != 0;
		if (path->silent && path->route)
			revive(path);
	}
	link->unanswered_ns = recovery_is_waiting(&link->lead->recovery) ? now_of(path) : 0;
}

bool path_on_ack(struct path *path, const struct frame *ack)
{
	struct path_observer watcher = { { on_fate }, path };
	enum ack_result result =
		recovery_on_ack(&path->recovery, ack, now_of(path), &watcher.observer);

	path->link->mesh->counters.link_acks_received++;
	if (result == ACK_INVALID)
		return false;
	follow_packet_size(path);
	if (result == ACK_NEW)
		on_answer(path, (enum channel)ack->ack.channel);
	return true;
}

void path_on_packets(struct path *path, enum channel channel, struct range numbers,
		     enum ack_need need)
{
	path->heard_ns = path->link->heard_ns = now_of(path);
	path_keep_polling(path);
	if (path->dormant) {
		path->dormant = false;
		link_choose_paths(path->link);
	}
	recovery_on_packets(&path->recovery, channel, numbers, need, now_of(path));
}

void path_on_refusal(struct path *path, enum channel channel)
{
	struct backpressure *blocked = &path->blocked[channel];
	uint64_t now_ns = now_of(path);

	if (!blocked->since_ns)
		blocked->since_ns = now_ns;
	blocked->until_ns = now_ns + MIN(BLOCKED_MIN_NS + (now_ns - blocked->since_ns) / 4,
					 link_retry_ns(path->link));
	path->link->mesh->counters.link_rail_stalls++;
	if (now_ns - blocked->since_ns >= SILENCE_NS)
		path_fall_silent(path);
}

void path_keep_polling(struct path *path)
{
	struct mesh *mesh = path->link->mesh;

	if (path->polled && path->route && path->route->rail->wait_fd < 0)
		mesh->poll_until_ns =
			MAX(mesh->poll_until_ns, now_of(path) + 2 * dormant_after_ns(path));
}

void path_on_sent(struct path *path, enum channel channel, uint64_t bytes)
{
	uint64_t now_ns = now_of(path);

	recovery_on_sent(&path->recovery, channel, bytes, now_ns);
	if (recovery_unanswered_ns(&path->recovery, channel) && path == path->link->lead &&
	    !path->link->unanswered_ns)
		path->link->unanswered_ns = now_ns;
	if (!path->polled)
		return;
	path_keep_polling(path);
	path->link->wake_due |= now_ns - path->heard_ns > DORMANT_AFTER_NS / 2;
}

static void run_channel_timers(struct path *path, enum channel channel)
{
	struct link *link = path->link;
	struct recovery *recovery = &path->recovery;
	struct backpressure *blocked = &path->blocked[channel];
	uint64_t unanswered_ns = recovery_unanswered_ns(recovery, channel);

	if (blocked->until_ns && link_due(link, blocked->until_ns))
		blocked->until_ns = 0;
	if (path->silent || !unanswered_ns)
		return;
	if (link_due(link,
		     unanswered_ns + MAX(SILENCE_NS, 4 * rtt_timeout_ns(recovery_rtt(recovery))))) {
		path_fall_silent(path);
	} else if (link_due(link,
			    recovery_loss_deadline(recovery, channel, link_retry_ns(link) / 4))) {
		struct path_observer watcher = { { on_fate }, path };

		recovery_on_loss_timer(recovery, channel, now_of(path), &watcher.observer);
		follow_packet_size(path);
	}
}

/* Less often the longer the link has had no use for it. */
static void ping_while_silent(struct path *path)
{
	struct link *link = path->link;
	uint64_t idle_ns = path->pinged_ns - MIN(link->data_ns, path->pinged_ns);
	uint64_t interval_ns = link_retry_ns(link);

	if (path != link->lead && !path->awaited) {
		if (!link_has_streams(link) || (path->polled && idle_ns > SEC(1)))
			return;
		interval_ns = MAX(interval_ns, MIN(idle_ns / 4, link_keepalive_ns(link)));
	}
	if (path->heard_ns > path->pinged_ns)
		interval_ns = MIN(interval_ns, rtt_timeout_ns(recovery_rtt(&path->recovery)));
	if (!link_due(link, path->pinged_ns + interval_ns))
		return;
	lose_all(path);
	path->pinged_ns = now_of(path);
	recovery_set_ping_due(&path->recovery, CHANNEL_DATA, true);
}

static void run_dormancy(struct path *path)
{
	struct link *link = path->link;

	if (recovery_is_waiting(&path->recovery) ||
	    recovery_ping_due(&path->recovery, CHANNEL_DATA))
		return;
	if (path->dormant && link->data_ns > path->heard_ns + DORMANT_AFTER_NS) {
		recovery_set_ping_due(&path->recovery, CHANNEL_DATA, true);
		link_touch(link);
	} else if (!path->dormant && link_due(link, path->heard_ns + dormant_after_ns(path))) {
		path->dormant = true;
		link_choose_paths(link);
	}
}

void path_run_timers(struct path *path)
{
	struct link *link = path->link;

	if (!path->route)
		return;
	if (link_due(link, recovery_send_deadline(&path->recovery)))
		recovery_on_send_timer(&path->recovery, now_of(path));
	run_channel_timers(path, CHANNEL_PRIORITY);
	run_channel_timers(path, CHANNEL_DATA);
	if (path->silent) {
		ping_while_silent(path);
		return;
	}
	if (path->polled)
		run_dormancy(path);
	if (path->mtu.works < path->mtu.ceiling && !path->mtu.trying &&
	    link->data_ns > path->searched_ns + SEARCH_AGAIN_NS) {
		mtu_search(&path->mtu);
		link_touch(link);
	}
}
