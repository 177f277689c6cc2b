#include "libclient/lock.h"

#include "shm/wakeup.h"

#include <sched.h>
#include <unistd.h>

enum { STREAK_AFTER_REVOKING = 1024, STREAK_MAX = 1 << 20, PATIENT_YIELDS = 100 };

void lock_init(struct lock *lock)
{
	*lock = (struct lock){ .mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, .streak_wanted = 1 };
	lock_drop_bias(lock);
}

void lock_destroy(struct lock *lock)
{
	pthread_mutex_destroy(&lock->mutex);
}

void lock_drop_bias(struct lock *lock)
{
	store_relaxed(&lock->biased, &lock->seats[0]);
}

static void revoke_bias(struct lock *lock, struct seat *seat)
{
	lock_drop_bias(lock);
	barrier_in_process();
	for (unsigned tries = 0; load_acquire(&seat->busy); tries++) {
		if (tries < PATIENT_YIELDS)
			sched_yield();
		else
			usleep(100); /* it is copying a large message, or has a lower priority */
	}
	lock->streak_wanted = MIN(MAX(4 * lock->streak_wanted, STREAK_AFTER_REVOKING), STREAK_MAX);
}

void lock_take(struct lock *lock)
{
	struct seat *seat = lock_take_biased(lock);

	if (!seat) {
		if (pthread_mutex_trylock(&lock->mutex)) {
			lock->contenders++;
			pthread_mutex_lock(&lock->mutex);
			lock->contenders--;
		}
		if (load_relaxed(&lock->biased) != &lock->seats[0])
			revoke_bias(lock, load_relaxed(&lock->biased));
	}
	lock->held = seat;
}

static void consider_bias(struct lock *lock)
{
	void *self = __builtin_thread_pointer();

	lock->streak = self == lock->last_thread ? lock->streak + 1 : 1;
	lock->last_thread = self;
	if (lock->streak != lock->streak_wanted || !barriers_work())
		return;
	for (struct seat *seat = &lock->seats[1]; seat < lock->seats + LOCK_SEATS; seat++) {
		if (!load_relaxed(&seat->thread) || load_relaxed(&seat->thread) == self) {
			store_relaxed(&seat->thread, self);
			store_release(&lock->biased, seat);
			return;
		}
	}
}

void lock_give(struct lock *lock)
{
	if (lock->held) {
		seat_leave(lock->held);
		return;
	}
	consider_bias(lock);
	pthread_mutex_unlock(&lock->mutex);
}
