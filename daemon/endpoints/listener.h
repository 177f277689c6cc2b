/* The control socket: accepts connections and serves each one's first request. A request to attach
 * makes it an endpoint's; any other is answered, and the connection is of no more use. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct endpoints;
struct listener;
struct runtime;

/* Answers a packed Query with a file, or a negative errno. */
struct query_handler {
	int (*answer)(struct query_handler *handler, uid_t uid, const uint8_t *query, size_t len);
};

/* *@listener is to be closed even if this fails. */
int listener_open(struct listener **listener, const struct runtime *runtime,
		  struct endpoints *endpoints, int socket, struct query_handler *queries);
void listener_close(struct listener *listener);
