#include "daemon/flows/source_poll.h"

#include "daemon/base/random.h"
#include "shm/clock.h"
#include "shm/wakeup.h"

/* Only a long stream of small messages gains more from being hot than leaving it costs. */
enum { HOT_AFTER_BYTES = 64 << 10, HOT_MESSAGE_MAX = 4096 };

static void on_recheck(evutil_socket_t unused, short what, void *argument)
{
	struct source_polls *all = argument;
	uint64_t now_ns = clock_now_ns();
	struct source_poll *poll;

	while ((poll = TAILQ_FIRST(&all->cooling)) && poll->recheck_ns <= now_ns) {
		DELIST(&all->cooling, poll, in_cooling);
		if (source_has_grown(poll->source))
			source_poll_for_a_while(all, poll);
	}
	if (poll)
		timer_start(&all->recheck_timer, poll->recheck_ns - now_ns);
}

static void leave_hot(struct source_polls *all, struct source_poll *poll)
{
	poll->hot = false;
	poll->recheck_ns = wakeup_cool();
	DELIST(&all->cooling, poll, in_cooling);
	ENLIST(&all->cooling, poll, in_cooling);
	if (!evtimer_pending(&all->recheck_timer, NULL))
		timer_start(&all->recheck_timer, WAKEUP_RECHECK_NS);
}

void source_polls_init(struct source_polls *all, struct event_base *events)
{
	/* A random epoch, or a client could take it for one that it has already told. */
	all->epoch = (uint32_t)random_id() << 1;
	TAILQ_INIT(&all->polled);
	TAILQ_INIT(&all->cooling);
	evtimer_assign(&all->recheck_timer, events, on_recheck, all);
}

void source_poll_for_a_while(struct source_polls *all, struct source_poll *poll)
{
	if (!LISTED(poll, in_polled))
		poll->polled_from = source_tail(poll->source);
	poll->was_busy = true;
	if (!poll->stopped)
		ENLIST(&all->polled, poll, in_polled);
}

void source_poll_again(struct source_polls *all, struct source_poll *poll)
{
	poll->again = true;
	source_poll_for_a_while(all, poll);
}

void source_poll_inherit(struct source_poll *poll)
{
	poll->hot = load_relaxed(source_wakeup_flag(poll->source)) == WAKEUP_HOT;
}

void source_poll_stop(struct source_polls *all, struct source_poll *poll)
{
	poll->stopped = true;
	DELIST(&all->polled, poll, in_polled);
	DELIST(&all->cooling, poll, in_cooling);
	if (TAILQ_EMPTY(&all->cooling))
		evtimer_del(&all->recheck_timer);
}

static bool has_work(const struct source_poll *poll)
{
	return poll->again || source_has_grown(poll->source);
}

static void consider_heating(struct source_poll *poll)
{
	if (poll->hot || source_tail(poll->source) - poll->polled_from < HOT_AFTER_BYTES ||
	    load_relaxed(poll->largest) > HOT_MESSAGE_MAX)
		return;
	poll->hot = true;
	store_relaxed(source_wakeup_flag(poll->source), WAKEUP_HOT);
}

bool source_polls_run(struct source_polls *all, void (*serve)(struct source_poll *poll))
{
	bool worked = false;

	for (struct source_poll *poll = TAILQ_FIRST(&all->polled), *next; poll; poll = next) {
		next = TAILQ_NEXT(poll, in_polled);
		if (!has_work(poll))
			continue;
		worked = poll->was_busy = true;
		poll->again = false;
		consider_heating(poll);
		serve(poll);
	}
	return worked;
}

bool source_polls_cool(struct source_polls *all, bool everyone)
{
	struct source_poll *poll, *next;

	TAILQ_FOREACH(poll, &all->polled, in_polled) {
		if (poll->was_busy && !everyone)
			continue;
		poll->was_busy = false;
		wakeup_request(source_wakeup_flag(poll->source), &all->epoch);
		if (poll->hot)
			leave_hot(all, poll);
	}
	fence_full();
	for (poll = TAILQ_FIRST(&all->polled); poll; poll = next) {
		next = TAILQ_NEXT(poll, in_polled);
		if (!poll->was_busy && !has_work(poll))
			DELIST(&all->polled, poll, in_polled);
		poll->was_busy = false;
	}
	return TAILQ_EMPTY(&all->polled);
}
