/* A connection until its first request has been served. A request to attach makes it an endpoint's;
 * a query is answered, and the connection is of no more use. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct connections;
struct endpoints;
struct runtime;

struct query_handler {
	/* Answers a packed Query with a file, or a negative errno. After -EINPROGRESS, or -EAGAIN
	 * if it has to wait, the next call brings the same query. */
	int (*answer)(struct query_handler *handler, uid_t uid, const uint8_t *query, size_t len);
};

/* NULL: no memory. */
struct connections *connections_new(const struct runtime *runtime, struct endpoints *endpoints,
				    struct query_handler *queries);
void connections_free(struct connections *all);
/* Each takes @socket. */
void connections_add(struct connections *all, int socket);
void connections_refuse(struct connections *all, int socket, int error);
