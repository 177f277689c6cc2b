/* The flows that an endpoint sends on: their slots, their fast boxes, and how they end. room.c has
 * the part that finds room for a message. Nothing here knows which address leads to which flow.
 *
 * A flow is freed once its opener has released it, the daemon has freed its slot, and no
 * reservation is left in it. So a failure is remembered after the flow's memory has gone. */
#pragma once

#include "libclient/base/connection.h"
#include "libclient/base/events.h"
#include "libclient/send/out_box.h"
#include "shm/copy.h"
#include "shm/slot_table.h"

/* Those of one endpoint. */
struct outflows {
	struct connection *connection;
	struct events *events;
	struct waiter *waiter;
	size_t flow_bytes;	 /* the option */
	struct slot_table slots; /* of the current attachment */
	uint32_t slot_count;	 /* ever used */
	uint32_t *spare_slots, spare_count;
	struct out_boxes boxes;
	struct ringer ringer;
	TAILQ_HEAD(, outflow) failed; /* and not released; the oldest first */
	unsigned failed_count;
};

/* destination.c's part of a flow. */
struct listing {
	struct destination *destination;
	struct outflow *prev, *next;
	struct outflow *prev_used, *next_used;
	uint64_t readied_for; /* the incarnation in the address last sent to */
};

struct flush_mark {
	uint64_t position, ticket, ticket_reached;
};

struct outflow {
	struct writer *writer; /* the slot's, or the box's once switched */
	uint64_t quick_below;  /* a shorter message needs only room to be sent */
	uint64_t sent;
	uint32_t told;
	bool switched, closed, reserved, released, watches;

	struct outflows *all;
	struct xport_addr to;
	uint64_t receiver; /* its incarnation, where known */
	uint32_t user;	   /* the user tag that the receiver must have, or 0 */
	int error;
	int deferred_error; /* the receiver read all and died: the next send fails */
	struct attachment *attachment;
	struct out_slot *slot;
	uint32_t index;
	struct out_box *box;
	uint64_t sent_before_counting;
	uint64_t confirmed, mark_sent, mark_position;
	struct flush_mark flush_mark;
	struct listing listing;
	TAILQ_ENTRY(outflow) in_failed;
	struct writer slot_writer;
};

enum outflow_verdict {
	OUTFLOW_STAYS,	    /* it runs on, or has a failure to report */
	OUTFLOW_ENDED_WELL, /* release it */
};

void outflows_init(struct outflows *flows, struct connection *connection, struct events *events,
		   struct waiter *waiter, size_t flow_bytes);
/* Forgets the slots of an attachment that is lost, or that the endpoint leaves to the daemon. */
void outflows_clear_slots(struct outflows *flows);
void outflows_take_box(struct outflows *flows, const Control__BoxOffer *offer,
		       struct control_datagram *datagram);
/* For an event about slot @index: frees what a closed flow no longer needs, or returns an open one,
 * which the caller reviews. */
struct outflow *outflows_take_event(struct outflows *flows, uint32_t index);

int outflow_open(struct outflows *flows, const struct xport_addr *to, struct outflow **flow);
/* Opens a flow that carries nothing. Only outflow_has_ended() reviews it. */
int outflow_open_watch(struct outflows *flows, const struct xport_addr *peer,
		       struct outflow **flow);
/* If it has, gives its receiver's incarnation, where known, and 0 or a negative error. */
bool outflow_has_ended(const struct outflow *flow, uint64_t *receiver, int *error);
/* The opener has done with it. Any backlog is dropped. */
void outflow_release(struct outflow *flow);
/* The endpoint closes, and leaves the backlog to the daemon. */
void outflow_free(struct outflow *flow);
/* Learns what has become of the flow. @is_default: the port's plain address leads to it. */
enum outflow_verdict outflow_review(struct outflow *flow, bool is_default);
/* Lets go of a box that has been taken back, and counts sends toward another. */
void outflow_leave_box(struct outflow *flow);
void outflow_fail(struct outflow *flow, int error);

/* What is sent from now on is for @incarnation alone, or with 0 for any holder of the port. */
void outflow_pin(struct outflow *flow, uint64_t incarnation);
/* All that is sent from now on is for a receiver with this user tag alone. -EACCES: the flow has
 * reached another. -EAGAIN: it is bound to another, and has reached nobody yet. */
int outflow_require_user(struct outflow *flow, uint32_t user);
/* Whether it is yet to be seen which holder of the port the flow reaches. */
bool outflow_is_unresolved(const struct outflow *flow);

/* Bytes that have not reached the receiver's queue. */
uint64_t outflow_unconfirmed(struct outflow *flow);
struct xport_flow_state outflow_state(struct outflow *flow);
/* A flush waits for what was sent before it began, and not for what other threads send meanwhile.
 * So it takes a rising @ticket, and marks the flow's position with it. */
void outflow_mark(struct outflow *flow, uint64_t ticket);
bool outflow_has_reached(struct outflow *flow, uint64_t ticket);
/* Has the daemon post an event when it next gives room back. Look once more afterwards. */
void outflow_request_event(struct outflow *flow);

struct room_request {
	size_t len;
	bool may_commit_less;
	bool is_lone_waiter; /* nobody else waits to hear of room */
};

/* Makes room, so that writing at outflow_payload() may follow. -EAGAIN: the flow is full.
 * -ENOBUFS: the endpoint's memory is. */
int outflow_make_room(struct outflow *flow, const struct room_request *request);
void outflow_reserve(struct outflow *flow);
/* Ends a reservation of @reserved bytes; @len is NULL to cancel. A closed flow may be freed. */
int outflow_end_reservation(struct outflow *flow, size_t reserved, const size_t *len);
/* Fails the flow if its receiver does not take a message of @len. */
int outflow_check_len(struct outflow *flow, size_t len);
/* Tells the reader of what was just published, unless it polls. */
void outflow_tell(struct outflow *flow);

/* Whether a message of @len can go in without outflow_make_room(). If so, it must. */
static inline bool outflow_has_room(const struct outflow *flow, size_t len)
{
	return likely(len < flow->quick_below) && likely(record_size(len) <= flow->writer->room) &&
	       likely(load_relaxed(&flow->writer->queue->reader_need_wakeup) != WAKEUP_CLOSED) &&
	       (!flow->switched || likely(out_box_claim(flow->box)));
}

static inline uint8_t *outflow_payload(const struct outflow *flow)
{
	return writer_payload(flow->writer);
}

static inline void outflow_copy(const struct outflow *flow, void *to, const void *from, size_t len)
{
	if (len >= COPIER_LEN_MIN && flow->switched)
		copier_copy(&flow->box->copier, to, from, len);
	else
		copy_message(to, from, len);
}

static inline void outflow_publish(struct outflow *flow, size_t len)
{
	struct writer *writer = flow->writer;

	writer_publish(writer, RECORD_MESSAGE, len);
	flow->sent++;
	if (unlikely(!wakeup_is_hot(&writer->queue->reader_need_wakeup)))
		outflow_tell(flow);
}
