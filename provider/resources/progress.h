/* A domain's progress engine: the lock over all that the domain holds, and the endpoints to poll.
 * Reading any queue or counter polls them all. */
#pragma once

#include "provider/base/util.h"

#include <pthread.h>
#include <stdatomic.h>
#include <xport.h>

struct poll_source {
	/* Returns false only if it found nothing to do. */
	bool (*poll)(struct poll_source *source);
	struct xport *xport;
	struct poll_source *next;
};

struct progress {
	bool needs_lock;
	unsigned empty_polls; /* in a row */
	unsigned sleepers;
	struct poll_source *sources;
	int epoll; /* on the sources' descriptors; -1 until somebody has to sleep */
	atomic_uint contenders;
	pthread_mutex_t mutex;
	unsigned users; /* the domain's open objects */
};

void progress_init(struct progress *progress, bool needs_lock);
void progress_destroy(struct progress *progress);
void progress_lock_mutex(struct progress *progress);
/* Counts an object that was opened, or closed. Takes the lock. */
void progress_count_user(struct progress *progress, int change);

static inline void progress_lock(struct progress *progress)
{
	if (progress->needs_lock)
		progress_lock_mutex(progress);
}

static inline void progress_unlock(struct progress *progress)
{
	if (progress->needs_lock)
		pthread_mutex_unlock(&progress->mutex);
}

/* The rest need the lock. */
int progress_add(struct progress *progress, struct poll_source *source);
void progress_remove(struct progress *progress, struct poll_source *source);
/* Returns whether anything happened. */
bool progress_poll(struct progress *progress);
/* The same for a caller that may be waiting in a loop. While nothing happens it gives way to other
 * processes, and to other threads, which may take the lock meanwhile. */
bool progress_spin(struct progress *progress);
/* Readable when a poll has work, provided that the last one was made with `sleepers` raised. */
int progress_fd(struct progress *progress);

/* The program has got a result, so it is not waiting. */
static inline void progress_note_result(struct progress *progress)
{
	progress->empty_polls = 0;
}

/* For xport's calls: they arm the descriptor, at the cost of system calls, only for a sleeper. */
static inline int progress_timeout(const struct progress *progress)
{
	return progress->sleepers ? 0 : XPORT_POLL;
}
