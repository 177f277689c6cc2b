/* Which senders' queues the loop polls. One that has been busy lately is; the rest have been asked
 * to post an event. */
#pragma once

#include "daemon/base/list.h"
#include "daemon/base/timer.h"
#include "daemon/flows/source.h"

/* Its owner sets the first two fields. */
struct source_poll {
	const struct source *source;
	const word32 *largest; /* message so far */
	uint64_t polled_from, recheck_ns;
	bool was_busy, hot;
	bool again, stopped;
	TAILQ_ENTRY(source_poll) in_polled, in_cooling;
};

struct source_polls {
	TAILQ_HEAD(, source_poll) polled;
	TAILQ_HEAD(, source_poll)
	cooling; /* lately hot, and due one more look: see wakeup_cool() */
	struct event recheck_timer;
	uint32_t epoch;
};

void source_polls_init(struct source_polls *all, struct event_base *events);
/* Calls @serve, which may free it, for each polled queue that has grown. Returns whether any had.
 */
bool source_polls_run(struct source_polls *all, void (*serve)(struct source_poll *poll));
/* Stops polling those that have been quiet, or @everyone. Returns whether none is polled now. */
bool source_polls_cool(struct source_polls *all, bool everyone);

void source_poll_for_a_while(struct source_polls *all, struct source_poll *poll);
/* It is served in the next turn, even if it has not grown. */
void source_poll_again(struct source_polls *all, struct source_poll *poll);
/* For a queue that an earlier daemon may have left hot, so that its writer does not fence. */
void source_poll_inherit(struct source_poll *poll);
void source_poll_stop(struct source_polls *all, struct source_poll *poll);

static inline void source_poll_note_progress(struct source_poll *poll)
{
	poll->was_busy = true;
}
