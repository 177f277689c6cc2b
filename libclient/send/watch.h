/* Watches on other endpoints. Each is a flow that carries nothing, and whose end is its peer's. */
#pragma once

#include "libclient/send/outflow.h"

struct watch_result {
	struct xport_addr watched; /* as the program named it */
	uint64_t incarnation;	   /* 0 if the watch reached nobody */
	int error;
};

/* Starts zeroed, but for `flows`. */
struct watches {
	struct outflows *flows;
	struct watch *table;
	struct watch *unstarted; /* for want of an attachment */
	struct watch *ended;
};

int watches_add(struct watches *watches, const struct xport_addr *peer);
void watches_remove(struct watches *watches, const struct xport_addr *peer);
/* Leaves their slots to the daemon. */
void watches_close(struct watches *watches);

/* The slot of @flow, which is a watch's, may have changed. */
void watches_review(struct watches *watches, struct outflow *flow);
/* Starts those that can start now, and takes out one that has ended. */
bool watches_take_result(struct watches *watches, struct watch_result *result);

static inline bool watches_have_work(const struct watches *watches)
{
	return watches->ended || watches->unstarted;
}
