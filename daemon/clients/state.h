/* The objects that the modules of this folder share. What must last of each is in its record. */
#pragma once

#include "daemon/base/counters.h"
#include "daemon/base/util.h"
#include "daemon/clients/carrier.h"
#include "daemon/clients/clients.h"
#include "daemon/clients/inbox.h"
#include "daemon/clients/ledger.h"
#include "daemon/clients/quota.h"
#include "daemon/clients/source.h"
#include "daemon/config/config.h"
#include "shm/slot_table.h"
#include "shm/wait_policy.h"
#include "shm/wakeup.h"

#include <errno.h>
#include <event2/event.h>

#define CLIENT_COUNTERS(X)                                                                         \
	X(attaches, TOTAL, "Endpoints that attached")                                              \
	X(attaches_refused, TOTAL, "Requests to attach that were refused")                         \
	X(endpoints_restored, TOTAL, "Endpoints taken over from an earlier daemon")                \
	X(client_faults, TOTAL, "Times that a client broke the protocol")                          \
	X(client_wakeups, TOTAL, "Times that a sleeping client was woken")                         \
	X(flows_opened, TOTAL, "Flows that clients began")                                         \
	X(flows_failed, TOTAL, "Flows that ended with an error")                                   \
	X(flows_accepted, TOTAL, "Flows accepted for a client")                                    \
	X(flow_confirmed_bytes, TOTAL, "Bytes that reached a receiver's queue, boxes aside")       \
	X(flow_delivered_bytes, TOTAL, "Bytes put in a client's queue, boxes aside")               \
	X(fast_boxes_granted, TOTAL, "Fast boxes offered to local flows")                          \
	X(fast_boxes_recalled, TOTAL, "Idle fast boxes asked back for a busier flow")              \
	X(pool_refusals, TOTAL, "Times that a pool could not grow, for its ceiling or a quota")

struct client_counters {
	CLIENT_COUNTERS(COUNTER_FIELD)
};

/* A member of a list that knows whether it is in it. */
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

struct client {
	struct clients *clients;
	struct client_record *record;
	struct user *user;
	struct segment *segment;
	struct mapping mapping;
	int segment_fd, socket; /* no socket once it has exited */
	struct event *socket_event;
	struct lease lease;
	struct inbox inbox;

	struct slot_table out_slots, in_slots;
	uint32_t out_slots_seen; /* the client uses them from 0 up */
	uint32_t in_slot_count, in_slot_search;
	TAILQ_HEAD(, outbound) outbounds;
	TAILQ_HEAD(, inbound) inbounds, starved;
	uint32_t out_boxes, in_boxes;
	uint64_t boxes_searched_ns;

	uint32_t told;
	uint32_t scan_at, scans_due;	/* a look at every slot goes a slice at a time */
	bool progressed, was_posted_to; /* since it was last woken */
	bool was_busy;			/* since the last cooling */
	bool used_memory;		/* since the last round */
	TAILQ_ENTRY(client) in_all, in_awake, in_to_wake, in_reclaimable, in_trimming;
};

/* A flow as its sender's daemon sees it. */
struct outbound {
	struct client *client;
	struct outbound_record *record;
	struct out_slot *slot;
	struct source source;
	const struct carrier *carrier;
	struct out_stream *stream;
	bool stream_accepted, stream_closing;
	struct event *connect_timer;
	enum out_closing closing;
	uint64_t cleared; /* no message before it is too large for the receiver */
	uint64_t fed;	  /* as far as the stream has been extended */
	bool clearing;
	struct box_grant *box;
	uint64_t box_retry_ns;

	uint64_t polled_from;
	bool was_busy, hot;
	bool has_needed; /* so it may hold more credit than an idle flow should */
	bool moved;	 /* since the last round */
	TAILQ_ENTRY(outbound) in_client, in_polled;
};

/* An offer that waits for its port, or a flow as its receiver's daemon sees it. */
struct inbound {
	struct clients *clients;
	const struct carrier *carrier;
	struct in_stream *stream;

	struct ip from;
	uint64_t node_id;
	struct stream_offer offer;

	struct inbound_record *record; /* NULL while it waits */
	struct client *client;	       /* NULL once the reader has left */
	struct in_slot *slot;
	struct sink sink;
	uint32_t told;
	struct box_grant *box;
	struct event *detach_timer;
	bool in_lane;
	UT_hash_handle by_key, by_lane;
	TAILQ_ENTRY(inbound) in_client, in_starved, in_detached;
	struct inbound *prev, *next; /* those that wait for one port */
};

struct box_grant {
	struct clients *clients;
	struct box_record *record;
	struct user *user;
	struct mapping mapping; /* its head alone */
	struct box *shared;
	struct lease lease;
	struct outbound *outbound;
	struct inbound *inbound;
	uint64_t seen_tail, seen_ns;
	TAILQ_ENTRY(box_grant) in_all;
};

struct port {
	struct client *holder;
	struct inbound *waiting;
};

struct clients {
	struct stream_host host;
	const struct config *config;
	struct event_base *events;
	struct store *store;
	struct net *net;
	struct ledger ledger;
	struct relay relay;
	struct listener *listener;

	struct user *users;
	struct port *ports;
	struct inbound *inbounds_by_key, *inbounds_by_lane;
	TAILQ_HEAD(, client) all, awake, to_wake, reclaimable, trimming;
	TAILQ_HEAD(, outbound) polled;
	TAILQ_HEAD(, inbound) detached;
	TAILQ_HEAD(, box_grant) boxes;

	uint64_t now_ns, cooled_ns, rung_ns;
	uint32_t epoch, cpu;
	bool core_handed_work;
	struct ringer ringer;
	struct event *round_timer, *trim_timer;
	struct client_counters counters;
};

static inline void timer_start(struct event *timer, uint64_t delay_ns)
{
	struct timeval delay = timeval_of(delay_ns);

	evtimer_add(timer, &delay);
}

static inline void event_free_if_any(struct event **event)
{
	if (*event)
		event_free(*event);
	*event = NULL;
}
