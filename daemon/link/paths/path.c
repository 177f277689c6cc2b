#include "daemon/base/log.h"
#include "daemon/link/link.h"

#define SILENCE_NS MSEC(300)
#define BLOCKED_MIN_NS USEC(4)
#define SEARCH_AGAIN_NS SEC(10)
#define DORMANT_AFTER_NS MSEC(20)

enum { BACKOFF_STEPS_MAX = 20 };

/* Gathers what one ACK or timer settles. */
struct tally {
	struct window_observer observer;
	struct path *path;
	struct feedback feedback;
	uint32_t lost;
};

static uint64_t now_of(const struct path *path)
{
	return path->link->mesh->now_ns;
}

/* A node polls for twice as long as its peer relies on it. */
static uint64_t dormant_after_ns(const struct path *path)
{
	return DORMANT_AFTER_NS + path->rtt.smoothed_ns;
}

static void send_again(struct link *link, const struct record *record, uint64_t packets)
{
	if (record->kind >= FRAME_OFFER && record->kind <= FRAME_CLOSE)
		out_streams_on_lost(link, record, packets);
	else if (record->kind < FRAME_TYPES)
		in_streams_on_lost(link, record);
}

static void on_settled(struct window_observer *observer, const struct record *record,
		       uint64_t packets, bool lost)
{
	struct tally *tally = CONTAINER_OF(observer, struct tally, observer);
	struct path *path = tally->path;
	uint32_t count = record->packet_len ? __builtin_popcountll(packets) : 0;

	if (lost)
		send_again(path->link, record, packets);
	else if (record->kind == FRAME_OFFER || record->kind == FRAME_CLOSE)
		out_streams_on_acked(path->link, record);
	if (record->kind == RECORD_SIZE_PROBE)
		mtu_on_probe(&path->mtu, record->data_len, lost);
	if (!count)
		return;
	mtu_on_data(&path->mtu, record->packet_len, lost);
	if (lost)
		tally->lost += count;
	else
		tally->feedback.acked_bytes += (uint64_t)count * record->packet_len;
	if (record->sent_ns > path->congestion.cut_ns)
		*(lost ? &tally->feedback.lost : &tally->feedback.acked) += count;
}

static struct tally tally_for(struct path *path)
{
	return (struct tally){ .observer = { on_settled }, .path = path };
}

static void follow_packet_size(struct path *path)
{
	/* Packets that were too large for the path say nothing of its load. */
	if (path->mtu.works < path->congestion.packet_len)
		congestion_init(&path->congestion, path->mtu.works);
	path->congestion.packet_len = path->mtu.works;
	if (path->mtu.trying) {
		path->searched_ns = now_of(path);
	} else if (!path->proven) {
		path->proven = true;
		link_choose_paths(path->link);
	}
}

static void find_losses(struct path *path, struct lane *lane, struct tally *tally)
{
	window_find_losses(&lane->window, &path->rtt, now_of(path), &tally->observer);
	congestion_on_feedback(&path->congestion, &tally->feedback, now_of(path));
	follow_packet_size(path);
	path->packets_lost += tally->lost;
	path->link->mesh->counters.link_fast_retransmits += tally->lost;
	if (!lane->window.count)
		lane->unanswered_ns = 0;
}

static void lose_all(struct path *path)
{
	struct tally tally = tally_for(path);
	struct mtu mtu = path->mtu;

	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		window_lose_all(&path->lanes[channel].window, &tally.observer);
	/* Silence says nothing of sizes. */
	path->mtu = mtu;
	path->mtu.probe_due = mtu.trying;
}

static void report(const struct path *path, int priority, const char *what)
{
	if (path->link->path_count > 1)
		log_at(priority, "path to %s by %s %s", ip_format(&path->link->remote).text,
		       path->rail ? path->rail->name : "a rail that has gone", what);
}

void path_start(struct path *path, const struct path_origin *origin)
{
	for (int channel = 0; channel < CHANNEL_COUNT; channel++) {
		window_init(&path->lanes[channel].window, origin->first_number);
		ack_tracker_init(&path->lanes[channel].received, origin->peer_first_number);
	}
	path->rtt = rtt_guess(origin->rtt_guess_ns);
	mtu_init(&path->mtu, MIN(PRIORITY_PACKET_MAX, origin->packet_max), origin->packet_max);
	congestion_init(&path->congestion, path->mtu.works);
	path->silent = !path->route;
	path->paced_until_ns = NEVER;
}

void path_shrink(struct path *path, bool all)
{
	for (struct lane *lane = path->lanes; lane < path->lanes + CHANNEL_COUNT; lane++) {
		if (all || !lane->window.count)
			window_shrink(&lane->window);
		ack_tracker_shrink(&lane->received);
	}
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
	path->lanes[CHANNEL_PRIORITY].unanswered_ns = 0;
	congestion_init(&path->congestion, path->mtu.works);
	link_choose_paths(path->link);
}

void path_probe(struct path *path)
{
	path->lanes[CHANNEL_DATA].ping_due = true;
	path->awaited = path->route;
	mtu_search(&path->mtu);
}

static void on_answer(struct path *path, struct lane *lane)
{
	struct link *link = path->link;

	path->crossed = true;
	lane->unanswered_ns = lane->window.count ? now_of(path) : 0;
	lane->refused_ns = lane->blocked_until_ns = 0;
	if (lane == &path->lanes[CHANNEL_DATA]) {
		path->awaited &= path->mtu.trying != 0;
		if (path->silent && path->route)
			revive(path);
	}
	link->unanswered_ns = path_is_waiting(link->lead) ? now_of(path) : 0;
}

bool path_on_ack(struct path *path, const struct frame *ack)
{
	struct lane *lane = &path->lanes[ack->ack.channel];
	struct tally tally = tally_for(path);
	struct ack_outcome outcome;

	path->link->mesh->counters.link_acks_received++;
	if (!window_on_ack(&lane->window, ack, now_of(path), &tally.observer, &outcome))
		return false;
	if (outcome.rtt_ns)
		rtt_sample(&path->rtt, outcome.rtt_ns);
	tally.feedback.rtt_ns = MIN(outcome.rtt_ns, RTT_MAX_NS);
	tally.feedback.is_erratic = rtt_is_erratic(&path->rtt);
	tally.feedback.sent_ns = outcome.sent_ns;
	tally.feedback.is_large = outcome.packet_len == path->mtu.works;
	tally.feedback.era = (uint8_t)ack->ack.era;
	tally.feedback.late = outcome.late;
	find_losses(path, lane, &tally);
	if (outcome.is_news)
		on_answer(path, lane);
	return true;
}

bool path_on_packets(struct path *path, enum channel channel, struct range numbers, bool want_ack,
		     bool ack_now)
{
	struct lane *lane = &path->lanes[channel];
	uint64_t now_ns = now_of(path);

	path->heard_ns = path->link->heard_ns = now_ns;
	path_keep_polling(path);
	if (path->dormant) {
		path->dormant = false;
		link_choose_paths(path->link);
	}
	if (!ack_tracker_add(&lane->received, numbers, now_ns))
		return false;
	if (!want_ack && !ack_now)
		return true;
	if (!lane->received.owed)
		lane->ack_due_ns = now_ns + rtt_ack_delay_ns(&path->rtt);
	ack_tracker_owe(&lane->received, (uint32_t)(numbers.end - numbers.start), ack_now);
	return true;
}

void path_on_refusal(struct path *path, struct lane *lane)
{
	uint64_t now_ns = now_of(path);

	if (!lane->refused_ns)
		lane->refused_ns = now_ns;
	lane->blocked_until_ns = now_ns + MIN(BLOCKED_MIN_NS + (now_ns - lane->refused_ns) / 4,
					      link_retry_ns(path->link));
	path->link->mesh->counters.link_rail_stalls++;
	if (now_ns - lane->refused_ns >= SILENCE_NS)
		path_fall_silent(path);
}

void path_keep_polling(struct path *path)
{
	struct mesh *mesh = path->link->mesh;

	if (path->polled && path->route && path->route->rail->wait_fd < 0)
		mesh->poll_until_ns =
			MAX(mesh->poll_until_ns, now_of(path) + 2 * dormant_after_ns(path));
}

void path_on_sent(struct path *path, struct lane *lane)
{
	uint64_t now_ns = now_of(path);

	if (lane->window.count && !lane->unanswered_ns)
		lane->unanswered_ns = now_ns;
	if (lane->window.count && path == path->link->lead && !path->link->unanswered_ns)
		path->link->unanswered_ns = now_ns;
	if (!path->polled)
		return;
	path_keep_polling(path);
	path->link->wake_due |= now_ns - path->heard_ns > DORMANT_AFTER_NS / 2;
}

/* Sends the newest packet's contents again, and a ping whose ACK will show what else is missing.
 * Nothing is taken for lost yet, since the peer may only have been descheduled. */
static void probe_tail(struct path *path, struct lane *lane)
{
	const struct record *newest = window_newest(&lane->window);

	send_again(path->link, newest, UINT64_C(1) << (63 - __builtin_clzll(newest->pending)));
	lane->ping_due = true;
	lane->window.last_sent_ns = now_of(path);
	lane->window.probes_unheard += lane->window.probes_unheard < BACKOFF_STEPS_MAX;
	path->link->mesh->counters.link_timeout_retransmits++;
}

static void run_lane_timers(struct path *path, struct lane *lane)
{
	struct link *link = path->link;
	struct window *window = &lane->window;
	uint64_t timeout_ns = rtt_timeout_ns(&path->rtt);
	uint64_t backoff_ns =
		MIN(timeout_ns << window->probes_unheard, MAX(timeout_ns, link_retry_ns(link) / 4));

	if (lane->blocked_until_ns && link_due(link, lane->blocked_until_ns))
		lane->blocked_until_ns = 0;
	if (lane->received.owed && !lane->received.urgent && link_due(link, lane->ack_due_ns))
		lane->received.urgent = true;
	if (path->silent || !lane->unanswered_ns)
		return;
	if (link_due(link, lane->unanswered_ns + MAX(SILENCE_NS, 4 * timeout_ns))) {
		path_fall_silent(path);
	} else if (window->loss_ns != NEVER) {
		struct tally tally = tally_for(path);

		if (link_due(link, window->loss_ns))
			find_losses(path, lane, &tally);
	} else if (window->count && link_due(link, window->last_sent_ns + backoff_ns)) {
		probe_tail(path, lane);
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
		interval_ns = MIN(interval_ns, rtt_timeout_ns(&path->rtt));
	if (!link_due(link, path->pinged_ns + interval_ns))
		return;
	lose_all(path);
	path->pinged_ns = now_of(path);
	path->lanes[CHANNEL_DATA].ping_due = true;
}

static void run_dormancy(struct path *path)
{
	struct link *link = path->link;

	if (path_is_waiting(path) || path->lanes[CHANNEL_DATA].ping_due)
		return;
	if (path->dormant && link->data_ns > path->heard_ns + DORMANT_AFTER_NS) {
		path->lanes[CHANNEL_DATA].ping_due = true;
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
	if (link_due(link, path->paced_until_ns))
		path->paced_until_ns = NEVER;
	run_lane_timers(path, &path->lanes[CHANNEL_PRIORITY]);
	run_lane_timers(path, &path->lanes[CHANNEL_DATA]);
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
