/* The flows that an endpoint sends on: their slots, their fast boxes, and how they end.
 *
 * A flow is *listed* while sends can find it, and has a slot until the daemon frees that. It lives
 * while either holds, so a failure is remembered after the flow's memory has gone. */
#pragma once

#include "libclient/box.h"
#include "libclient/endpoint.h"
#include "shm/wakeup.h"
#include "shm/writer.h"

struct flush_mark {
	uint64_t position, ticket, ticket_reached;
	unsigned reminders; /* left, if the flush was refused */
};

struct outflow {
	struct writer *writer; /* the slot's, or the box's once switched */
	uint64_t quick_below;  /* a shorter message needs only room to be sent */
	uint64_t sent;
	uint32_t told;
	uint64_t readied_for; /* the incarnation in the address last sent to */

	struct xport_addr to;
	uint64_t receiver; /* its incarnation, where known */
	int error;
	int doom; /* the receiver read all and died: the error for the next send */
	bool switched, closed;
	struct attachment *attachment;
	struct out_slot *slot;
	uint32_t index;
	struct fast_box *box;
	uint64_t sent_before_slot;
	uint64_t confirmed, mark_sent, mark_position;
	struct flush_mark flush_mark;
	struct destination *destination; /* where it is listed */
	struct outflow *prev, *next;
	struct writer slot_writer;
};

/* Starts a flow, unlisted. */
int outflow_open(struct xport *ep, const struct xport_addr *to, struct outflow **flow);
/* Learns what has become of the flow. False: it has ended well or has a successor, and must
 * not be touched again. */
bool outflow_review(struct xport *ep, struct outflow *flow);
/* Makes room for a message, so that writing at the writer's payload may follow. */
int outflow_make_room(struct xport *ep, struct outflow *flow, size_t len, bool may_commit_less);
/* Fails the flow if its receiver does not take a message of @len. */
int outflow_check_len(struct xport *ep, struct outflow *flow, size_t len);
/* Tells the reader of what was just published, unless it polls. */
void outflow_tell(struct xport *ep, struct outflow *flow);
/* What is sent from now on is for @incarnation alone, or with 0 for any holder of the port. */
void outflow_pin(struct outflow *flow, uint64_t incarnation);
/* Whether it is yet to be seen which holder of the port the flow reaches. */
bool outflow_is_unresolved(const struct outflow *flow);
/* Bytes that have not reached the receiver's queue. */
uint64_t outflow_unconfirmed(struct outflow *flow);
/* Lets go of whatever a closed flow no longer needs, itself included. */
void outflow_collect(struct xport *ep, struct outflow *flow);
/* Drops the backlog and forgets the flow. */
void outflow_abandon(struct xport *ep, struct outflow *flow);

void outflow_take_event(struct xport *ep, uint32_t index);
void outflow_take_box(struct xport *ep, const Control__BoxOffer *offer,
		      struct control_datagram *datagram);
/* The attachment is lost. */
void outflows_lose(struct xport *ep);
/* The endpoint closes, and leaves its backlog to the daemon. */
void outflows_close(struct xport *ep);

static inline void outflow_publish(struct xport *ep, struct outflow *flow, struct writer *writer,
				   size_t len)
{
	writer_publish(writer, RECORD_MESSAGE, len);
	flow->sent++;
	if (unlikely(!wakeup_is_hot(&writer->queue->reader_need_wakeup)))
		outflow_tell(ep, flow);
}
