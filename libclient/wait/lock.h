/* An endpoint's lock. It is biased to a thread that keeps using it, which then runs no locked
 * instruction; another thread takes the bias away with a barrier, and falls back on a mutex.
 * A lock also knows whether it was inherited through a fork, which makes it unusable. */
#pragma once

#include "shm/word.h"

#include <pthread.h>

enum { BIAS_SLOTS = 8 };

/* A thread keeps its slot for good, so that one which has lost the bias, and is slow to notice,
 * cannot disturb the next holder's flag. */
struct bias_slot {
	_Atomic uintptr_t thread;
	atomic_bool busy;
};

struct lock {
	struct bias_slot *_Atomic biased; /* slots[0], which is nobody's, when there is no bias */
	struct bias_slot slots[BIAS_SLOTS];
	struct bias_slot *held; /* how lock_take() got it; NULL for the mutex */
	pthread_mutex_t mutex;
	atomic_uint contenders;
	uintptr_t generation, last_thread;
	unsigned streak, streak_wanted;
};

/* The kernel zeroes this page in a child, even after _Fork(), which runs no handlers. */
extern struct process_page {
	_Alignas(PAGE_BYTES_MAX) _Atomic uintptr_t generation;
} this_process __attribute__((visibility("hidden")));

/* Differs between threads, and between a thread and its copy in a child. */
static inline uintptr_t thread_identity(void)
{
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ < 11
	uintptr_t thread = (uintptr_t)pthread_self(); /* a call, where the builtin is a load */
#else
	uintptr_t thread = (uintptr_t)__builtin_thread_pointer();
#endif

	return thread + load_relaxed(&this_process.generation);
}

static inline bool lock_is_inherited(const struct lock *lock)
{
	return lock->generation != load_relaxed(&this_process.generation);
}

static inline void bias_leave(struct bias_slot *slot)
{
	store_release(&slot->busy, false);
}

/* Takes the lock if it is biased to this thread. Give it back with bias_leave(). */
static inline struct bias_slot *lock_take_biased(struct lock *lock)
{
	struct bias_slot *slot = load_acquire(&lock->biased);

	if (unlikely(load_relaxed(&slot->thread) != thread_identity()))
		return NULL;
	store_relaxed(&slot->busy, true);
	/* Pairs with the barrier in revoke_bias(): it sees us busy or we see the bias gone. */
	fence_compiler();
	if (likely(load_acquire(&lock->biased) == slot))
		return slot;
	bias_leave(slot);
	return NULL;
}

void lock_init(struct lock *lock);
void lock_destroy(struct lock *lock);
void lock_take_mutex(struct lock *lock);
void lock_give_mutex(struct lock *lock);
/* Lets go of the lock for a moment, between two polls. */
void lock_relax(struct lock *lock);

static inline void lock_take(struct lock *lock)
{
	struct bias_slot *slot = lock_take_biased(lock);

	if (unlikely(!slot))
		lock_take_mutex(lock);
	lock->held = slot;
}

static inline void lock_give(struct lock *lock)
{
	if (likely(lock->held))
		bias_leave(lock->held);
	else
		lock_give_mutex(lock);
}
