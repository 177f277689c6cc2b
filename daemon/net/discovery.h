/* Keeps track of this host's addresses and RDMA ports. Asking about them can block, so after the
 * start that happens on a control thread. */
#pragma once

#include "daemon/base/jobs.h"
#include "daemon/net/addresses.h"
#include "daemon/net/rdma_ports.h"

struct survey {
	struct addresses addresses;
	struct rdma_ports ports;
};

struct discovery {
	struct survey survey; /* changes only on the loop, and not while paused */
	struct job_queue *queue;

	void (*changed)(struct discovery *discovery, bool gained_address);
	int changes_fd, routing_fd;
	struct event *on_change, *on_timer;
	struct job job;
	struct survey next;
	int next_error;
	bool is_due, is_running, is_paused;
};

/* Makes the first survey, and calls @changed after each later one. Returns 0 or -errno. Close it
 * either way. */
int discovery_open(struct discovery *discovery, struct event_base *events,
		   void (*changed)(struct discovery *discovery, bool gained_address));
/* Waits for the queue's jobs. */
void discovery_close(struct discovery *discovery);
/* Has another survey made soon. */
void discovery_request(struct discovery *discovery);
/* From changed() only: lets a job of the caller's read the survey, until discovery_resume(). */
void discovery_pause(struct discovery *discovery);
void discovery_resume(struct discovery *discovery);

/* Whether packets for @ip stay on this host. It asks the kernel, so it needs no survey. */
bool discovery_is_local(const struct discovery *discovery, const struct ip *ip);
