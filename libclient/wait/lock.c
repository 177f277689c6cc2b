#include "libclient/wait/lock.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { STREAK_AFTER_REVOKING = 1024, STREAK_MAX = 1 << 20, PATIENT_YIELDS = 100 };
enum { RELAXES_WHEN_CONTENDED = 16 };

struct process_page this_process;
static atomic_bool barrier_works;

static bool membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0) == 0;
}

/* For where the kernel, or an emulator, does not do it. */
static void wipe_in_child(void)
{
	store_relaxed(&this_process.generation, 0);
}

/* Registering is instant while a process has one thread, and takes milliseconds afterwards. */
__attribute__((constructor)) static void prepare_process(void)
{
	store_relaxed(&barrier_works, membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED));
	madvise(&this_process, sizeof(this_process), MADV_WIPEONFORK);
	pthread_atfork(NULL, NULL, wipe_in_child);
}

/* A full fence on every running thread of this process, and of no other. */
static void barrier_in_process(void)
{
	struct timespec settle = { .tv_nsec = 2000000 };

	fence_full();
	if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		return;
	/* A seccomp filter came after we relied on the call. Outwait the other cores' store buffers
	 * this once, and rely on it no more. */
	store_relaxed(&barrier_works, false);
	while (nanosleep(&settle, &settle))
		;
}

void lock_init(struct lock *lock)
{
	static _Atomic uintptr_t last_generation;
	uintptr_t none = 0;

	if (!this_process.generation)
		atomic_compare_exchange_strong(&this_process.generation, &none, ++last_generation);
	*lock = (struct lock){ .biased = &lock->slots[0],
			       .mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
			       .generation = this_process.generation,
			       .streak_wanted = 1 };
}

void lock_destroy(struct lock *lock)
{
	pthread_mutex_destroy(&lock->mutex);
}

static void revoke_bias(struct lock *lock, struct bias_slot *slot)
{
	store_relaxed(&lock->biased, &lock->slots[0]);
	barrier_in_process();
	for (unsigned tries = 0; load_acquire(&slot->busy); tries++) {
		if (tries < PATIENT_YIELDS)
			sched_yield();
		else
			usleep(100); /* it is copying a large message, or has a lower priority */
	}
	lock->streak_wanted = MIN(MAX(4 * lock->streak_wanted, STREAK_AFTER_REVOKING), STREAK_MAX);
}

void lock_take_mutex(struct lock *lock)
{
	if (pthread_mutex_trylock(&lock->mutex)) {
		lock->contenders++;
		pthread_mutex_lock(&lock->mutex);
		lock->contenders--;
	}
	if (load_relaxed(&lock->biased) != &lock->slots[0])
		revoke_bias(lock, load_relaxed(&lock->biased));
}

static void consider_bias(struct lock *lock)
{
	uintptr_t self = thread_identity();

	lock->streak = self == lock->last_thread ? lock->streak + 1 : 1;
	lock->last_thread = self;
	if (lock->streak != lock->streak_wanted || !load_relaxed(&barrier_works))
		return;
	for (struct bias_slot *slot = &lock->slots[1]; slot < lock->slots + BIAS_SLOTS; slot++) {
		if (!load_relaxed(&slot->thread) || load_relaxed(&slot->thread) == self) {
			store_relaxed(&slot->thread, self);
			store_release(&lock->biased, slot);
			return;
		}
	}
}

void lock_give_mutex(struct lock *lock)
{
	consider_bias(lock);
	pthread_mutex_unlock(&lock->mutex);
}

void lock_relax(struct lock *lock)
{
	bool biased = lock->held;

	lock_give(lock);
	for (int i = biased ? 1 : RELAXES_WHEN_CONTENDED; i > 0; i--)
		cpu_relax();
	if (load_relaxed(&lock->contenders))
		sched_yield();
	lock_take(lock);
}
