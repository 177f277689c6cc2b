/* Tail queues whose members know whether they are in one. A link starts zeroed. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

#define LISTED(object, link) ((object)->link.tqe_prev != NULL)
#define ENLIST(head, object, link)                                                                 \
	do {                                                                                       \
		if (!LISTED(object, link))                                                         \
			TAILQ_INSERT_TAIL(head, object, link);                                     \
	} while (0)
#define DELIST(head, object, link)                                                                 \
	do {                                                                                       \
		if (LISTED(object, link))                                                          \
			TAILQ_REMOVE(head, object, link);                                          \
		(object)->link.tqe_prev = NULL;                                                    \
	} while (0)
