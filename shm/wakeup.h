/* Need-wakeup flags: no lost wake-up, and no system call while both sides are busy.
 *
 * A consumer that is about to stop polling writes a new *epoch* to its flag, fences, and looks once
 * more. A producer publishes, fences, and reads the flag: it rings once for each epoch. A consumer
 * that polls a busy queue may set the flag *hot*, which spares the producer its fence. */
#pragma once

#include "shm/word.h"

/* Every even value is an epoch. */
enum { WAKEUP_HOT = 1, WAKEUP_CLOSED = 3, WAKEUP_UNSEEN = 5 };

/* A store buffer drains within a microsecond as a rule, and at any interrupt or switch. */
enum { WAKEUP_RECHECK_NS = 2000000 };

static inline void wakeup_request(word32 *flag, uint32_t *epoch)
{
	store_relaxed(flag, *epoch += 2);
}

/* Call after publishing. @told starts as WAKEUP_UNSEEN. */
static inline bool wakeup_needed(const word32 *flag, uint32_t *told)
{
	/* Pairs with the consumer's fence: it sees what we published or we see its epoch. */
	fence_full();

	uint32_t value = load_relaxed(flag);
	if (value == *told || (value & 1))
		return false;
	*told = value;
	return true;
}

/* Call after publishing. True: the consumer polls, and there is nothing more to do. */
static inline bool wakeup_is_hot(const word32 *flag)
{
	fence_compiler();
	return load_relaxed(flag) == WAKEUP_HOT;
}

/* Call after writing an epoch over WAKEUP_HOT. A producer that read the old value will not ring,
 * and its last record may still be in its core's store buffer. This outwaits the usual delay, and
 * returns when the consumer must look once more, whether or not it is woken. A barrier on the
 * producer's core would be exact, but membarrier() cannot be aimed at one other process. */
uint64_t wakeup_cool(void);

/* Wakes whoever sleeps on the other end of @socket. Never blocks, whatever they have done. */
void doorbell_ring(int socket);
