/* Requests that are served one step in each turn of the loop. Users take turns, and each user's
 * requests keep their order. */
#pragma once

#include "daemon/base/list.h"
#include "daemon/base/timer.h"

struct request {
	uid_t uid;
	TAILQ_ENTRY(request) in_queue;
};

enum request_step {
	REQUEST_DONE,	  /* the server has taken it off the queue */
	REQUEST_GOES_ON,  /* with the next turn */
	REQUEST_MUST_WAIT /* as must all the others, for a millisecond */
};

struct request_queue {
	enum request_step (*serve)(struct request *request);
	TAILQ_HEAD(, request) requests;
	struct request *current;
	uid_t last_uid;
	struct event step;
};

void request_queue_init(struct request_queue *queue, struct event_base *events,
			enum request_step (*serve)(struct request *request));
void request_queue_destroy(struct request_queue *queue);
void request_queue_add(struct request_queue *queue, struct request *request);
void request_queue_remove(struct request_queue *queue, struct request *request);
