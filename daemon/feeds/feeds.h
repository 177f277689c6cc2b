/* All the feeds of one loop. This is where the events of endpoints and of links come up to, and are
 * passed to the feed that they concern. feed.h has the picture. */
#pragma once

#include "daemon/feeds/inspect.h"

struct feeds;
struct net;

/* Sets its hooks in @endpoints and @host. NULL: no memory. */
struct feeds *feeds_new(const struct runtime *runtime, struct endpoints *endpoints,
			struct stream_host *host);
/* After the endpoints. */
int feeds_restore(struct feeds *feeds, struct restore *restore);
void feeds_start(struct feeds *feeds, struct net *net);
/* Frees this process's view alone, before the endpoints'. */
void feeds_free(struct feeds *feeds);

/* Takes in what publishers have written, and does what is due. Returns whether there was any. */
bool feeds_poll(struct feeds *feeds);
/* Stops polling those that have been quiet, or @everyone. Returns whether all are at rest now. */
bool feeds_cool(struct feeds *feeds, bool everyone);

/* A walk over the feeds that exist now, a slice in each step. There is one walk at a time. */
void feeds_walk_begin(struct feeds *feeds);
/* Calls @visit for those that feed_describe() shows to @uid. Returns whether there is more. */
bool feeds_walk_step(struct feeds *feeds, uid_t uid,
		     void (*visit)(void *context, const struct feed_view *view), void *context);
void feeds_visit_counters(const struct feeds *feeds, struct counter_visitor *visitor);
