/* An endpoint's lock. It is biased to a thread that keeps using it, which then runs no locked
 * instruction; another thread takes the bias away with a barrier, and falls back on a mutex. */
#pragma once

#include "shm/word.h"

#include <pthread.h>

enum { LOCK_SEATS = 8 };

/* A thread keeps its seat for good, so that one which has lost the bias, and is slow to notice,
 * cannot disturb the next holder's flag. */
struct seat {
	void *_Atomic thread;
	atomic_bool busy;
};

struct lock {
	struct seat *_Atomic biased; /* seats[0], which is nobody's, when there is no bias */
	struct seat seats[LOCK_SEATS];
	struct seat *held; /* how lock_take() got it; NULL for the mutex */
	pthread_mutex_t mutex;
	atomic_uint contenders;
	void *last_thread;
	unsigned streak, streak_wanted;
};

static inline void seat_leave(struct seat *seat)
{
	store_release(&seat->busy, false);
}

/* Takes the lock if it is biased to this thread. Give it back with seat_leave(). */
static inline struct seat *lock_take_biased(struct lock *lock)
{
	struct seat *seat = load_acquire(&lock->biased);

	if (unlikely(load_relaxed(&seat->thread) != __builtin_thread_pointer()))
		return NULL;
	store_relaxed(&seat->busy, true);
	/* Pairs with the barrier in revoke_bias(): it sees us busy or we see the bias gone. */
	fence_compiler();
	if (likely(load_acquire(&lock->biased) == seat))
		return seat;
	seat_leave(seat);
	return NULL;
}

void lock_init(struct lock *lock);
void lock_destroy(struct lock *lock);
void lock_take(struct lock *lock);
void lock_give(struct lock *lock);
/* For a forked child, where no other thread exists. */
void lock_drop_bias(struct lock *lock);
