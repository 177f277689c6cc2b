/* Waking without a lost wake-up, and without a system call while both sides are busy.
 *
 * A watcher that is about to stop polling writes a new *epoch* to its watch word, fences, and looks
 * once more. A teller makes its news visible, fences, and reads the word: it tells each epoch once.
 * A watcher that polls a busy queue may set the word HOT, which spares the teller its fence; the
 * watcher then pays for a barrier on every core when it next writes an epoch. */
#pragma once

#include "shm/word.h"

/* Every even value is an epoch. */
enum { WAKEUP_HOT = 1, WAKEUP_CLOSED = 3, WAKEUP_UNSEEN = 5 };

/* WAKEUP_HOT where barrier_everywhere() reaches this process; otherwise no word's value. */
extern uint32_t wakeup_spares_fence __attribute__((visibility("hidden")));

static inline void wakeup_request(word32 *flag, uint32_t *epoch)
{
	store_relaxed(flag, *epoch += 2);
}

/* Call after publishing. @told starts as WAKEUP_UNSEEN. */
static inline bool wakeup_needed(const word32 *flag, uint32_t *told)
{
	/* Pairs with the watcher's fence: it sees our news or we see its epoch. */
	fence_full();

	uint32_t value = load_relaxed(flag);
	if (value == *told || (value & 1))
		return false;
	*told = value;
	return true;
}

/* Call after publishing. True: the watcher polls, and there is nothing more to do. */
static inline bool wakeup_is_hot(const word32 *flag)
{
	/* Pairs with barrier_everywhere(), which makes this a full fence when it matters. */
	fence_compiler();
	return load_relaxed(flag) == wakeup_spares_fence;
}

/* Whether the kernel offers the two barriers below. Without them nothing may go hot. */
bool barriers_work(void);
/* A full fence on every running thread of every xport process, or of this one. */
void barrier_everywhere(void);
void barrier_in_process(void);

/* Wakes whoever sleeps on the other end of @socket. Never blocks, whatever they have done. */
void doorbell_ring(int socket);
