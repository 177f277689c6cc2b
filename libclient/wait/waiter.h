/* How an endpoint's threads sleep and are woken. It knows doorbells, and nothing of flows.
 *
 * One sleeping thread, the leader, waits in epoll, and the others on a futex. Whoever uses up a
 * doorbell that another thread, or the descriptor, may be counting on calls waiter_wake_all(). */
#pragma once

#include "libclient/wait/descriptor.h"
#include "libclient/wait/lock.h"
#include "shm/wait_policy.h"
#include "shm/wakeup.h"

#include <sys/queue.h>

/* A socket on which another process wakes this one. It is heard by its edge, and left unread for a
 * while, to keep a read off the way to the message. */
struct doorbell {
	int socket;
	void (*read)(struct doorbell *doorbell); /* NULL: what it holds is thrown away */
	bool is_urgent;				 /* read as soon as it is heard */

	/* The waiter's. */
	bool has_rung;
	uint64_t read_at;
	LIST_ENTRY(doorbell) in_waiter;
};

struct waiter {
	struct lock *lock;
	struct wait_policy policy;
	struct descriptor descriptor;
	int poller, kick; /* epoll on the doorbells; an eventfd that ends a sleep in it */
	LIST_HEAD(, doorbell) doorbells;
	bool has_leader;
	unsigned sleepers;
	word32 wakes;	   /* counts waiter_wake_all(); the followers' futex */
	word32 interrupts; /* a count, which needs no lock */
	uint32_t interrupts_taken;
	uint32_t epoch;
	uint64_t arms;
	uint64_t recheck_ns; /* see wakeup_cool() */
};

/* @spin_ns is as for wait_policy_init(). Close it even if this fails. */
int waiter_open(struct waiter *waiter, struct lock *lock, uint64_t spin_ns);
void waiter_close(struct waiter *waiter);
int waiter_add_doorbell(struct waiter *waiter, struct doorbell *doorbell);
void waiter_remove_doorbell(struct waiter *waiter, struct doorbell *doorbell);

/* To prepare for sleep: begin, call waiter_request() on each flag, end, and look once more.
 * @was_hot says that one of the flags was WAKEUP_HOT. */
void waiter_begin_arming(struct waiter *waiter);
void waiter_end_arming(struct waiter *waiter, bool was_hot);

static inline void waiter_request(struct waiter *waiter, word32 *need_wakeup)
{
	wakeup_request(need_wakeup, &waiter->epoch);
}

/* Lets go of the lock until a doorbell, waiter_wake_all() or @deadline_ns. May return early. */
void waiter_sleep(struct waiter *waiter, uint64_t now_ns, uint64_t deadline_ns);
/* Takes the doorbells that have rung, without waiting. */
void waiter_hear(struct waiter *waiter);
void waiter_wake_all(struct waiter *waiter);
/* Returns whether a flag may be set WAKEUP_HOT, after which nobody rings for it. */
bool waiter_allow_hot(struct waiter *waiter);

/* Needs no lock, and is safe in a signal handler. */
void waiter_interrupt(struct waiter *waiter);

/* What a wait notes as it begins. An interrupt that no wait has taken yet will end it. */
static inline uint32_t waiter_interrupt_mark(const struct waiter *waiter)
{
	return waiter->interrupts_taken;
}

static inline bool waiter_take_interrupt(struct waiter *waiter, uint32_t mark)
{
	waiter->interrupts_taken = load_acquire(&waiter->interrupts);
	return waiter->interrupts_taken != mark;
}

/* Changes with each waiter_wake_all(), after which an arming no longer holds. */
static inline uint32_t waiter_wake_count(const struct waiter *waiter)
{
	return load_relaxed(&waiter->wakes);
}

/* Returns the descriptor of xport_fd(), which the first call makes. */
int waiter_descriptor(struct waiter *waiter);
/* After an arming and its last look: has the descriptor fire by @deadline_ns. */
void waiter_set_deadline(struct waiter *waiter, uint64_t deadline_ns);
