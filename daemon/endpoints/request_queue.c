#include "daemon/endpoints/request_queue.h"

#include <stdbool.h>

#define PAUSE_NS MSEC(1)

/* The oldest request of the next user in the cyclic order of their numbers. */
static struct request *choose(const struct request_queue *queue)
{
	struct request *chosen = TAILQ_FIRST(&queue->requests), *request;
	uid_t next = queue->last_uid + 1;

	TAILQ_FOREACH(request, &queue->requests, in_queue)
		if (request->uid - next < chosen->uid - next)
			chosen = request;
	return chosen;
}

static void on_step(evutil_socket_t unused, short what, void *argument)
{
	struct request_queue *queue = argument;

	if (!queue->current)
		queue->current = choose(queue);
	if (!queue->current)
		return;
	queue->last_uid = queue->current->uid;

	bool must_wait = queue->serve(queue->current) == REQUEST_MUST_WAIT;
	if (!TAILQ_EMPTY(&queue->requests))
		timer_start(&queue->step, must_wait ? PAUSE_NS : 0);
}

void request_queue_init(struct request_queue *queue, struct event_base *events,
			enum request_step (*serve)(struct request *request))
{
	*queue = (struct request_queue){ .serve = serve };
	TAILQ_INIT(&queue->requests);
	evtimer_assign(&queue->step, events, on_step, queue);
}

void request_queue_destroy(struct request_queue *queue)
{
	event_del(&queue->step);
}

void request_queue_add(struct request_queue *queue, struct request *request)
{
	if (TAILQ_EMPTY(&queue->requests))
		event_active(&queue->step, EV_TIMEOUT, 0);
	ENLIST(&queue->requests, request, in_queue);
}

void request_queue_remove(struct request_queue *queue, struct request *request)
{
	DELIST(&queue->requests, request, in_queue);
	if (queue->current == request)
		queue->current = NULL;
}
