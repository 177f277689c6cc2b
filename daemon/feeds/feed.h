/* A feed on this node: its logs, oldest first, and whoever writes or reads them. It is either
 * published here, or is this node's *mirror* of a feed that is published elsewhere.
 *
 *   publisher ─▶ log ─▶ subscribers
 *                 └───▶ replica ══ data ══▶ mirror ─▶ log ─▶ subscribers
 *                       remotes ◀══ one lease for each subscriber ══╛
 *
 * An event only changes a fact and marks the feed. A review then works out from the facts what is
 * to be done, so a daemon that takes over has nothing to replay. */
#pragma once

#include "daemon/base/counters.h"
#include "daemon/base/timer.h"
#include "daemon/feeds/slot_link.h"

#include <uthash.h>

#define FEED_COUNTERS(X)                                                                           \
	X(feed_gaps, TOTAL, "Times that a subscriber here was told that it had missed messages")   \
	X(feed_nodes_cut, TOTAL, "Times that a subscribing node lost its place in a log")          \
	X(feeds, GAUGE, "Feeds that are published, awaited or mirrored here")                      \
	X(feed_subscribers, GAUGE, "Subscribers here, and those elsewhere to feeds here")

struct feed_counters {
	FEED_COUNTERS(COUNTER_FIELD)
};

enum feed_work {
	WORK_DELIVERY = 1, /* the log may have grown */
	WORK_ROOM = 2,	   /* the writer's limit may have moved */
	WORK_MEMBERS = 4,  /* a log, or one who uses the feed, has come, gone or changed */
	WORK_TIMER = 8,
};

struct feed_table {
	const struct runtime *runtime;
	struct mesh *mesh; /* NULL on a node with no key */
	struct feed *by_name, *by_mirror;
	struct feed *cursor; /* of a walk that spans turns, from the newest feed to the oldest */
	TAILQ_HEAD(, feed) due, polled;
	TAILQ_HEAD(, lease) closing_leases;
	TAILQ_HEAD(, replica) closing_replicas;
	struct feed_counters counters;
};

/* A sequence number at a time, for the rate. */
struct feed_sample {
	uint64_t ns, sequence;
};

struct feed {
	struct feed_table *table;
	struct feed_name name;
	TAILQ_HEAD(log_files, log_file) logs;
	struct publisher *publisher;
	struct mirror *mirror;
	TAILQ_HEAD(, subscriber) subscribers;
	TAILQ_HEAD(, remote) remotes;
	uint32_t subscriber_count; /* of both kinds */
	TAILQ_HEAD(, replica) replicas;
	TAILQ_HEAD(, slot_link) sleepers;

	unsigned work;
	struct event timer;
	uint64_t timer_ns, retry_ns;
	uint64_t connected_ns; /* when the mirror last got a stream */
	unsigned resets;       /* times that the publisher's node was found to have forgotten us */
	bool has_progress;     /* that the leases have yet to report */
	struct feed_sample samples[2];
	TAILQ_ENTRY(feed) in_due, in_polled;
	UT_hash_handle hh_name, hh_mirror;
};

void feed_table_init(struct feed_table *table, const struct runtime *runtime);
struct feed *feed_find_mirror(const struct feed_table *table, uint64_t mirror);
/* Finds or makes it, and marks it, so that it goes again if nobody joins. NULL: no memory. */
struct feed *feed_get(struct feed_table *table, const struct feed_name *name);
/* It has no members left. Its logs leave the ledger too if @for_good. */
void feed_free(struct feed *feed, bool for_good);

void feed_mark(struct feed *feed, unsigned work);
void feed_review_after(struct feed *feed, uint64_t delay_ns);
/* Something was refused for now. The pause grows until feed_end_retries(). */
void feed_retry(struct feed *feed);
/* A mirror's subscribers may have moved, which their leases report after a while. */
void feed_note_progress(struct feed *feed);

void feed_add_log(struct feed *feed, struct log_file *file);
void feed_end_log(struct feed *feed, uint32_t ending);
/* Frees the logs before @needed, and the oldest of too many that only the slow still read. */
void feed_drop_logs(struct feed *feed, uint64_t needed);
/* The first that has a file and is not before @id, or NULL. */
struct log_file *feed_log_from(const struct feed *feed, uint64_t id);

/* The subscriber has read the open log up to @position, and is sent an event once it is longer. */
void feed_park(struct feed *feed, struct slot_link *link, uint64_t position);
void feed_wake_sleepers(struct feed *feed);

static inline void feed_end_retries(struct feed *feed)
{
	feed->retry_ns = 0;
}

static inline void feed_count_subscribers(struct feed *feed, int change)
{
	feed->subscriber_count += change;
	feed->table->counters.feed_subscribers += change;
}

static inline bool feed_is_mirror(const struct feed *feed)
{
	return feed->name.mirror;
}

static inline struct log_file *feed_last_log(const struct feed *feed)
{
	return TAILQ_LAST(&feed->logs, log_files);
}

static inline struct log_file *feed_open_log(const struct feed *feed)
{
	struct log_file *last = feed_last_log(feed);

	return last && log_file_is_open(last) ? last : NULL;
}

/* The number of the next message to be published, as far as this node knows. */
static inline uint64_t feed_sequence(const struct feed *feed)
{
	return TAILQ_EMPTY(&feed->logs) ? 0 : feed_last_log(feed)->end.sequence;
}
