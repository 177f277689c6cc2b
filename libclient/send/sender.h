/* The sending half of an endpoint. Its calls try once and never wait. */
#pragma once

#include "libclient/send/destination.h"
#include "libclient/send/refusal.h"
#include "libclient/send/watch.h"

struct sender;

/* A refused send or flush may be a feed's. These try it again; @to is NULL to flush every feed. */
struct feed_retries {
	int (*send)(struct sender *sender, const struct xport_addr *to, size_t len);
	int (*flush)(struct sender *sender, const struct xport_addr *to);
};

struct sender {
	struct destinations destinations;
	struct outflows flows;
	struct watches watches;
	struct outflow *reserved;
	struct xport_addr reserved_to;
	size_t reserved_len;
	unsigned waiting_calls; /* sends and flushes that wait */
	uint64_t flush_tickets;
	struct refusals refused_sends, refused_flushes;
	const struct feed_retries *feeds;
	bool has_unrecorded_refusal;
	int retry_result;		  /* of the last send that was tried for a refusal */
	uint64_t seen_number, seen_taken; /* the attachment and its pool at the last look */
	uint32_t seen_progress;
};

void sender_init(struct sender *sender, struct connection *connection, struct events *events,
		 struct waiter *waiter, size_t flow_bytes, const struct feed_retries *feeds);
/* Leaves the backlog to the daemon. */
void sender_close(struct sender *sender);

void sender_take_event(struct sender *sender, uint32_t index);
void sender_take_all_events(struct sender *sender);
void sender_take_box(struct sender *sender, const Control__BoxOffer *offer,
		     struct control_datagram *datagram);
/* The attachment is lost. */
void sender_lose(struct sender *sender);

/* The flow, if a message of @len can go in with no more ado. */
static inline struct outflow *sender_quick_flow(const struct sender *sender,
						const struct xport_addr *to, size_t len)
{
	struct outflow *flow = destinations_last(&sender->destinations, to);

	return likely(flow) && outflow_has_room(flow, len) ? flow : NULL;
}

/* As sender_quick_flow(), but looks up an address other than the last. */
static inline struct outflow *sender_recall_flow(struct sender *sender, const struct xport_addr *to,
						 size_t len)
{
	if (sender->reserved)
		return NULL;
	if (!destinations_last(&sender->destinations, to))
		destinations_recall(&sender->destinations, to);
	return sender_quick_flow(sender, to, len);
}

/* Gives the flow for @to, with room for @len. */
int sender_make_room(struct sender *sender, const struct xport_addr *to, size_t len,
		     bool for_reservation, struct outflow **flow);
/* Lends the room that was just made. */
void sender_reserve(struct sender *sender, struct outflow *flow, const struct xport_addr *to,
		    size_t len);
/* @len is NULL to cancel. */
int sender_end_reservation(struct sender *sender, const size_t *len);

/* In these three, @to is NULL for every flow. Returns the ticket for sender_flushed(). */
uint64_t sender_begin_flush(struct sender *sender, const struct xport_addr *to, bool will_wait);
int sender_flushed(struct sender *sender, const struct xport_addr *to, uint64_t ticket);
/* The call has returned @result. After -EAGAIN, the descriptor or an event follows it up. */
void sender_end_flush(struct sender *sender, const struct xport_addr *to, int result);
void sender_end_send(struct sender *sender, const struct xport_addr *to, size_t len, int result);

int sender_reset(struct sender *sender, const struct xport_addr *to);
struct xport_flow_state sender_flow_state(struct sender *sender, const struct xport_addr *to);

void sender_post_writable_events(struct sender *sender);
/* For the arming of the descriptor: whether a refused call would go on, and no event says so. */
bool sender_fires_descriptor(struct sender *sender);
/* Asks to be woken by room, if any call waits for that or was refused. */
void sender_arm(struct sender *sender);
/* Tells the last flow's reader that we run on @cpu. If that flow is in a box, returns true and says
 * whether the reader is on the same core. */
bool sender_observe(struct sender *sender, uint32_t cpu, bool *reader_on_core);

static inline bool sender_has_reservation(const struct sender *sender)
{
	return sender->reserved;
}

static inline bool sender_has_refused_sends(const struct sender *sender)
{
	return refusals_exist(&sender->refused_sends);
}

/* A send or flush has begun to wait, with 1, or has stopped, with -1. */
static inline void sender_count_waiting(struct sender *sender, int change)
{
	sender->waiting_calls += change;
}

/* Changes with each send, as a rule. */
static inline uint64_t sender_activity(const struct sender *sender)
{
	return sender->destinations.last ? sender->destinations.last->sent : 0;
}

/* For when a reply is likely. Its reader polls the cache line that it will go in, and fetching that
 * for writing takes longer than most programs need to make the reply. */
static inline void sender_prefetch(const struct sender *sender)
{
	if (sender->destinations.last)
		__builtin_prefetch(outflow_payload(sender->destinations.last), 1);
}
