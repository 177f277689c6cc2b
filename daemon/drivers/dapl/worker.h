/* A thread for the calls that the loop cannot afford: DAT sleeps and spins while it takes an
 * endpoint down, for a quarter of a second if the peer is dead. Jobs run in order. */
#pragma once

#include "daemon/drivers/dapl/doorbell.h"

#include <pthread.h>
#include <sys/queue.h>

struct job {
	STAILQ_ENTRY(job) entry;
	void (*run)(struct job *job);
};

struct worker {
	struct doorbell *doorbell; /* rung after each job; NULL until started */
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	STAILQ_HEAD(, job) waiting, done;
	bool stopping;
};

DAT_RETURN worker_start(struct worker *worker, struct doorbell *doorbell);
void worker_submit(struct worker *worker, struct job *job);
/* Returns a job that has run, or NULL. */
struct job *worker_collect(struct worker *worker);
/* Waits for the jobs submitted. */
void worker_stop(struct worker *worker);
