/* Polls the rails that receive, and has libevent watch them while the daemon sleeps. */
#pragma once

#include "daemon/link/mesh.h"

struct event;
struct event_base;

struct polled_rail {
	struct rail *rail;
	struct event *readable; /* NULL if there is nothing to sleep on */
	bool watched;
	unsigned busy_polls; /* since the last sleep */
};

/* All zero is an empty one. */
struct poller {
	struct rail_receiver receiver;
	struct mesh *mesh;
	uint64_t now_ns;
	size_t count;
	struct polled_rail rails[MESH_RAILS_MAX + 1];
};

/* Returns 0 or -ENOMEM. */
int poller_add(struct poller *poller, struct rail *rail, struct event_base *events);
void poller_remove(struct poller *poller, const struct rail *rail);
void poller_clear(struct poller *poller);

/* Passes what has arrived to @mesh, and returns whether there was any work. */
bool poller_poll(struct poller *poller, struct mesh *mesh, uint64_t now_ns);
/* False: a rail has work, so do not sleep. */
bool poller_prepare_sleep(struct poller *poller);
