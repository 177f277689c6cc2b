#include "libclient/recv.h"

#include "libclient/events.h"
#include "libclient/inflow.h"
#include "libclient/outflow.h"
#include "libclient/refusal.h"
#include "libclient/wait.h"
#include "shm/copy.h"

#include <limits.h>
#include <stdlib.h>

/* A longer message gives its room back at once, which the quick path does not. */
enum { QUICK_LEN_MAX = 32 << 10 };
enum { QUICK_POLLS = 256 };
enum { TRAIL_BYTES = 2048, TRAIL_NS_PER_BYTE = 5, TRAIL_PAUSE_NS = 16000 };
/* A receive that finds the connection ended sooner than this was not blocked when it ended. */
enum { BLOCKED_AFTER_NS = 10000000 };

static inline bool is_quick(const struct reader *reader, uint64_t header, size_t cap)
{
	uint32_t len = record_len_of(header);

	return record_kind_of(header) == RECORD_MESSAGE && len <= MIN(cap, QUICK_LEN_MAX) &&
	       record_size(len) <= reader->readable;
}

/* The next header of the flow whose turn it is, or zero. */
static inline uint64_t quick_header(const struct receiving *receiving)
{
	return receiving->turn && receiving->current ? reader_header(&receiving->current->reader)
						     : 0;
}

static inline uint32_t take_quickly(struct receiving *receiving, uint64_t header,
				    struct xport_addr *from, void *buf)
{
	struct inflow *flow = receiving->current;
	uint32_t len = record_len_of(header);

	copy_message(buf, flow->reader.cursor + RECORD_HEADER, len);
	reader_advance(&flow->reader, record_size(len));
	receiving->turn--;
	if (from)
		*from = flow->from;
	return len;
}

/* A reader on the heels of a fast writer pulls each line away while it is being filled, which slows
 * both several times over. So one that only reads, and has caught up with such a stream, lets the
 * writer get ahead. A conversation, or a stream with gaps, never waits here. */
static void let_writer_get_ahead(struct xport *ep)
{
	struct trail *trail = &ep->receiving.trail;
	uint64_t position = ep->receiving.current->reader.position;
	uint64_t sent = ep->sending.last ? ep->sending.last->sent : 0;

	if (sent != trail->sent || position < trail->position) {
		*trail = (struct trail){ .sent = sent, .position = position };
		return;
	}
	if (position - trail->position < TRAIL_BYTES || ep->options.spin_us == XPORT_SPIN_FOREVER)
		return;

	uint64_t now_ns = clock_now_ns();
	bool is_fast = (now_ns - trail->since_ns) / TRAIL_NS_PER_BYTE < position - trail->position;

	*trail = (struct trail){ sent, position, now_ns };
	while (is_fast && clock_now_ns() - now_ns < TRAIL_PAUSE_NS)
		cpu_relax();
}

/* Where one box is the only flow that is ready, poll it alone: the answer comes soonest so. */
static uint64_t poll_lone_box(struct xport *ep)
{
	const struct receiving *receiving = &ep->receiving;
	uint64_t header = 0;

	if (!receiving->polls_first || receiving->ready_count != 1 || !receiving->turn ||
	    !receiving->current->reader.readable || !ep->attachment)
		return 0;
	let_writer_get_ahead(ep);
	for (int i = 0; i < QUICK_POLLS && !header; i++) {
		if (event_ring_pending(&ep->attachment->segment->to_client))
			break;
		cpu_relax();
		header = reader_header(&receiving->current->reader);
	}
	return header;
}

static int try_peek(struct xport *ep, struct record *record)
{
	endpoint_catch_up(ep);
	if (ep->sending.refusals)
		refusals_review(ep);
	if (ep->receiving.viewed)
		return -EBUSY;
	if (!STAILQ_EMPTY(&ep->events))
		return -ENOMSG;

	int r = inflows_peek(ep, record);
	return r == -EAGAIN && !STAILQ_EMPTY(&ep->events) ? -ENOMSG : r;
}

bool recv_would_return(struct xport *ep)
{
	struct record record = { 0 };

	return try_peek(ep, &record) != -EAGAIN;
}

static int wait_for_message(struct xport *ep, struct record *record, int timeout_ms)
{
	struct wait wait = { .timeout_ms = timeout_ms };
	unsigned losses = ep->connection.losses;
	int r;

	while ((r = try_peek(ep, record)) == -EAGAIN) {
		/* What it waits for may have been lost with the daemon's state. */
		if (ep->connection.losses != losses && wait_elapsed_ns(&wait) > BLOCKED_AFTER_NS) {
			r = -ECONNRESET;
			break;
		}
		losses = ep->connection.losses;
		if (wait_more(ep, &wait))
			break;
	}
	return (int)wait_end(ep, &wait, r);
}

/* On success the lock is held, and @record is the next message of the current flow. */
static int enter_with_message(struct xport *ep, struct xport_addr *from, struct record *record,
			      int timeout_ms)
{
	int r = ep && timeout_ms >= -1 ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;

	const struct receiving *receiving = &ep->receiving;
	uint64_t header = quick_header(receiving);
	if (header && is_quick(&receiving->current->reader, header, ep->options.message_max))
		*record = (struct record){ RECORD_MESSAGE, record_len_of(header),
					   receiving->current->reader.cursor + RECORD_HEADER };
	else
		r = wait_for_message(ep, record, timeout_ms);
	if (r < 0)
		endpoint_leave(ep);
	else if (from)
		*from = receiving->current->from;
	return r;
}

static ssize_t take(struct xport *ep, const struct record *record, void *buf, size_t cap)
{
	struct inflow *flow = ep->receiving.current;
	int r = record->len <= cap ? reader_copy(&flow->reader, record, buf) : -EMSGSIZE;

	if (r < 0)
		return r;
	inflow_consume(ep, flow, record);
	return record->len;
}

__attribute__((noinline)) static ssize_t recv_slowly(struct xport *ep, struct xport_addr *from,
						     void *buf, size_t cap, int timeout_ms)
{
	struct record record = { 0 };
	ssize_t r = buf || !cap ? enter_with_message(ep, from, &record, timeout_ms) : -EINVAL;

	if (r < 0)
		return r;
	r = take(ep, &record, buf, cap);
	endpoint_leave(ep);
	return r;
}

ssize_t xport_recv(struct xport *ep, struct xport_addr *from, void *buf, size_t cap, int timeout_ms)
{
	struct seat *seat = ep && buf && timeout_ms >= -1 ? lock_take_biased(&ep->lock) : NULL;

	if (unlikely(!seat))
		return recv_slowly(ep, from, buf, cap, timeout_ms);

	struct receiving *receiving = &ep->receiving;
	uint64_t header = quick_header(receiving);
	if (!header && timeout_ms)
		header = poll_lone_box(ep);
	if (unlikely(!header || !is_quick(&receiving->current->reader, header, cap))) {
		seat_leave(seat);
		return recv_slowly(ep, from, buf, cap, timeout_ms);
	}

	uint32_t len = take_quickly(receiving, header, from, buf);
	seat_leave(seat);
	return len;
}

static ssize_t take_into(struct xport *ep, struct xport_message *message)
{
	struct receiving *receiving = &ep->receiving;
	uint64_t header = quick_header(receiving);
	struct record record = { 0 };

	if (header && is_quick(&receiving->current->reader, header, message->cap))
		return take_quickly(receiving, header, &message->from, message->buf);

	int r = try_peek(ep, &record);
	if (r < 0)
		return r;
	message->from = receiving->current->from;
	return take(ep, &record, message->buf, message->cap);
}

int xport_recv_batch(struct xport *ep, struct xport_message *messages, size_t count, int timeout_ms)
{
	struct record record = { 0 };
	int taken = 0;

	if (!messages || !count || (!messages->buf && messages->cap))
		return -EINVAL;

	ssize_t r = enter_with_message(ep, &messages->from, &record, timeout_ms);
	if (r < 0)
		return (int)r;
	for (r = take(ep, &record, messages->buf, messages->cap); r >= 0;) {
		struct xport_message *next = &messages[taken + 1];

		messages[taken++].len = (size_t)r;
		if ((size_t)taken == MIN(count, INT_MAX) || (!next->buf && next->cap))
			break;
		r = take_into(ep, next);
	}
	endpoint_leave(ep);
	return taken ? taken : (int)r;
}

ssize_t xport_peek(struct xport *ep, struct xport_addr *from, int timeout_ms)
{
	struct record record = { 0 };
	int r = enter_with_message(ep, from, &record, timeout_ms);

	if (r < 0)
		return r;
	endpoint_leave(ep);
	return record.len;
}

static int begin_view(struct receiving *receiving, const struct record *record, const void **buf)
{
	*buf = record->payload;
	if (!record->payload && record->len) {
		void *assembled = malloc(record->len);
		int r = assembled ? reader_copy(&receiving->current->reader, record, assembled)
				  : -ENOMEM;
		if (r < 0) {
			free(assembled);
			return r;
		}
		*buf = receiving->assembled = assembled;
	}
	receiving->viewed = receiving->current;
	receiving->viewed_len = record->len;
	receiving->turn_after_view = receiving->turn;
	receiving->turn = 0; /* so that a receive finds the conflict */
	return 0;
}

ssize_t xport_view(struct xport *ep, struct xport_addr *from, const void **buf, int timeout_ms)
{
	struct record record = { 0 };
	int r = buf ? enter_with_message(ep, from, &record, timeout_ms) : -EINVAL;

	if (r < 0)
		return r;
	r = begin_view(&ep->receiving, &record, buf);
	endpoint_leave(ep);
	return r < 0 ? r : (ssize_t)record.len;
}

int xport_release(struct xport *ep)
{
	int r = endpoint_enter(ep);

	if (r < 0)
		return r;

	struct receiving *receiving = &ep->receiving;
	if (receiving->viewed) {
		receiving->turn = receiving->turn_after_view;
		inflow_consume(ep, receiving->viewed,
			       &(struct record){ .len = receiving->viewed_len });
		free(receiving->assembled);
		receiving->assembled = NULL;
		receiving->viewed = NULL;
	} else {
		r = -EINVAL;
	}
	endpoint_leave(ep);
	return r;
}

int xport_next_event(struct xport *ep, struct xport_event *event)
{
	struct record record = { 0 };
	int r = event ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;
	/* A sender is found to be gone by looking for its next message. */
	try_peek(ep, &record);
	r = (int)wait_end(ep, &(struct wait){ 0 }, event_take(ep, event) ? 0 : -EAGAIN);
	endpoint_leave(ep);
	return r;
}
