#include "daemon/base/jobs.h"

#include "daemon/base/descriptors.h"
#include "daemon/base/util.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

enum { STACK_BYTES = 1 << 20, UNMAP_PIECE = 2 << 20 };

/* Passes jobs from one thread to the other. It has no lock, which the control thread could hold
 * while it is preempted. */
struct job_list {
	struct job *_Atomic newest;
	int doorbell;
};

STAILQ_HEAD(job_batch, job);

struct job_queue {
	struct job_list submitted, finished;
	struct event *on_finished;
	size_t pending;
	pthread_t thread;
	atomic_bool closing;
};

struct close_job {
	struct job job;
	int fd;
	char *base;
	size_t size;
};

static void job_list_put(struct job_list *list, struct job *job)
{
	struct job *older = atomic_load(&list->newest);

	do
		STAILQ_NEXT(job, in_queue) = older;
	while (!atomic_compare_exchange_weak(&list->newest, &older, job));
	if (!older)
		eventfd_write(list->doorbell, 1);
}

/* Takes all the jobs, and calls @handle for each, oldest first. */
static void job_list_take(struct job_list *list, struct job_queue *queue,
			  void (*handle)(struct job_queue *queue, struct job *job))
{
	struct job_batch jobs = STAILQ_HEAD_INITIALIZER(jobs);
	struct job *job;

	eventfd_read(list->doorbell, &(eventfd_t){ 0 });
	for (struct job *next = atomic_exchange(&list->newest, NULL); (job = next);) {
		next = STAILQ_NEXT(job, in_queue);
		STAILQ_INSERT_HEAD(&jobs, job, in_queue);
	}
	while ((job = STAILQ_FIRST(&jobs))) {
		STAILQ_REMOVE_HEAD(&jobs, in_queue);
		handle(queue, job);
	}
}

static void job_list_await(const struct job_list *list)
{
	poll(&(struct pollfd){ .fd = list->doorbell, .events = POLLIN }, 1, -1);
}

static void run_job(struct job_queue *queue, struct job *job)
{
	job->run(job);
	job_list_put(&queue->finished, job);
}

static void *run_thread(void *argument)
{
	struct job_queue *queue = argument;

	pthread_setname_np(pthread_self(), "xportd-control");
	for (;;) {
		job_list_take(&queue->submitted, queue, run_job);
		if (queue->closing)
			return NULL;
		job_list_await(&queue->submitted);
	}
}

static void finish_job(struct job_queue *queue, struct job *job)
{
	queue->pending--;
	if (job->done)
		job->done(job);
}

static void on_finished(evutil_socket_t fd, short what, void *argument)
{
	struct job_queue *queue = argument;

	job_list_take(&queue->finished, queue, finish_job);
}

/* The thread starts with every signal blocked, so that the process's go to the loop. */
static int start_thread(struct job_queue *queue)
{
	pthread_attr_t attributes;
	sigset_t all, usual;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_sigmask(SIG_SETMASK, &all, &usual);

	int error = pthread_create(&queue->thread, &attributes, run_thread, queue);
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	pthread_attr_destroy(&attributes);
	return -error;
}

static void job_queue_free(struct job_queue *queue)
{
	if (queue->on_finished)
		event_free(queue->on_finished);
	close_if_valid(&queue->submitted.doorbell);
	close_if_valid(&queue->finished.doorbell);
	free(queue);
}

int job_queue_open(struct job_queue **opened, struct event_base *events)
{
	struct job_queue *queue = calloc(1, sizeof(*queue));

	if (!queue)
		return -ENOMEM;
	queue->submitted.doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	queue->finished.doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	int r = queue->submitted.doorbell < 0 || queue->finished.doorbell < 0 ? -errno : 0;
	if (!r) {
		queue->on_finished = event_new(events, queue->finished.doorbell,
					       EV_READ | EV_PERSIST, on_finished, queue);
		r = queue->on_finished && !event_add(queue->on_finished, NULL) ? start_thread(queue)
									       : -ENOMEM;
	}
	if (r < 0)
		job_queue_free(queue);
	else
		*opened = queue;
	return r;
}

void job_queue_close(struct job_queue *queue)
{
	if (!queue)
		return;
	job_queue_drain(queue);
	queue->closing = true;
	eventfd_write(queue->submitted.doorbell, 1);
	pthread_join(queue->thread, NULL);
	job_queue_free(queue);
}

void job_queue_submit(struct job_queue *queue, struct job *job)
{
	queue->pending++;
	job_list_put(&queue->submitted, job);
}

size_t job_queue_pending(const struct job_queue *queue)
{
	return queue->pending;
}

void job_queue_drain(struct job_queue *queue)
{
	while (queue->pending) {
		job_list_await(&queue->finished);
		job_list_take(&queue->finished, queue, finish_job);
	}
}

static void run_close(struct job *job)
{
	struct close_job *closing = CONTAINER_OF(job, struct close_job, job);

	/* In pieces, or the loop's own mmap() calls would wait for the address space's lock. */
	for (size_t at = 0; at < closing->size; at += UNMAP_PIECE)
		madvise(closing->base + at, MIN(closing->size - at, UNMAP_PIECE), MADV_DONTNEED);
	if (closing->size)
		munmap(closing->base, closing->size);
	close_promptly(closing->fd);
}

static void free_close(struct job *job)
{
	free(CONTAINER_OF(job, struct close_job, job));
}

void job_queue_close_mapped(struct job_queue *queue, int fd, void *base, size_t size)
{
	struct close_job *closing = fd < 0 ? NULL : malloc(sizeof(*closing));

	if (!closing) {
		if (size)
			munmap(base, size);
		close_if_valid(&fd);
		return;
	}
	*closing = (struct close_job){ { run_close, free_close }, fd, base, size };
	job_queue_submit(queue, &closing->job);
}
