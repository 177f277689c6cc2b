/* A watch, as the daemon of the watched endpoint sees it: a stream that carries nothing, and whose
 * verdict says that the endpoint has gone. After a restart the watcher's daemon offers it again.
 * The watched client never hears of it. */
#pragma once

#include "daemon/flows/sender.h"

#include <uthash.h>

struct watcher;

/* Starts zeroed, but for the first two fields. */
struct watchers {
	const struct runtime *runtime;
	struct flow_counters *counters;
	struct watched *by_incarnation;
};

/* Part of each endpoint. */
struct watched {
	struct watchers *all;
	const struct sender *sender;
	uint64_t incarnation;
	LIST_HEAD(, watcher) watchers;
	bool has_gone;
	uint64_t retry_ns;
	struct event retry;
	UT_hash_handle hh;
};

/* Greets the nodes that had watches here before a restart, and forgets them. @mesh may be NULL. */
void watchers_dial(const struct watchers *all, struct mesh *mesh);

int watched_init(struct watched *watched, struct watchers *all, const struct sender *sender);
/* Frees this process's view of it and its watchers. */
void watched_destroy(struct watched *watched);
/* The endpoint that is, or lately was, @incarnation. */
struct watched *watched_find(const struct watchers *all, uint64_t incarnation);
/* The endpoint has exited, and each of its flows has begun. Tells its watchers. */
void watched_report(struct watched *watched);

/* Accepts @stream from @from. False: there is no memory. */
bool watcher_accept(struct watched *watched, const struct stream_ops *ops, struct in_stream *stream,
		    const struct ip *from, const struct stream_offer *terms);
/* Its stream has been freed. */
void watcher_free(struct watcher *watcher);
