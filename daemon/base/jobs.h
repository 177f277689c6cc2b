/* Jobs that may block or run long, kept off the data loop. A queue is one control thread, which
 * runs its jobs in order. A module with slow jobs opens a queue of its own, so that they delay
 * nobody else's. All calls are for the loop's thread. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

struct event_base;
struct job_queue;

/* Embedded in the caller's state, which belongs to the queue until done() is called. */
struct job {
	void (*run)(struct job *job); /* on the control thread */
	void (*done)(
		struct job *job); /* then on the loop, unless NULL; it may free or submit the job */
	STAILQ_ENTRY(job) in_queue;
};

int job_queue_open(struct job_queue **queue, struct event_base *events);
/* Drains first. @queue may be NULL. */
void job_queue_close(struct job_queue *queue);

/* Neither waits nor fails. */
void job_queue_submit(struct job_queue *queue, struct job *job);
/* Unmaps @size bytes at @base and closes @fd, if it is valid, on the control thread. The last close
 * of a file frees its pages, and that of a socket closes whatever was passed to it. */
void job_queue_close_mapped(struct job_queue *queue, int fd, void *base, size_t size);
/* How many jobs are not yet done. */
size_t job_queue_pending(const struct job_queue *queue);
/* Waits until every job is done. For the daemon's exit, and for tests. */
void job_queue_drain(struct job_queue *queue);

static inline void job_queue_close_fd(struct job_queue *queue, int fd)
{
	job_queue_close_mapped(queue, fd, NULL, 0);
}
