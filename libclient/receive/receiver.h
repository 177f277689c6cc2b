/* Chooses the next message. A *source* is anything that messages come from. Those that may have one
 * are *ready*, and take turns, so that a busy one cannot hold back the others. */
#pragma once

#include "libclient/xport.h"
#include "shm/copy.h"
#include "shm/event_ring.h"
#include "shm/reader.h"
#include "shm/wait_policy.h"

/* A longer message gives its room back at once, which the quick path does not. */
enum { QUICK_LEN_MAX = 32 << 10 };
enum { QUICK_POLLS = 256 };

struct source;

struct source_ops {
	/* Finds the next message and leaves it queued. On -EAGAIN the source may have made itself
	 * unready, or be gone. Any other error is the caller's. */
	int (*peek)(struct source *source, struct record *record);
	/* Copies @len bytes of the message, from @offset on. */
	int (*copy)(struct source *source, const struct record *record, size_t offset, void *buf,
		    size_t len);
	void (*consume)(struct source *source, const struct record *record);
	/* Its turn is over, in which it gave about so many @messages. */
	void (*end_turn)(struct source *source, unsigned messages);
};

struct source {
	/* The quick path takes records straight from here, while any bytes are `readable`. */
	struct reader reader;
	struct xport_addr from;
	const struct source_ops *ops;
	struct source *prev, *next; /* in a ring; NULL if not ready */
	struct pause *pause;	    /* whose ring that is, if not the receiver's */
};

/* The reader's place when it last caught up with a box's writer. */
struct backoff {
	uint64_t sent, position, since_ns;
};

struct receiver {
	struct source *current; /* the first of the ready sources, which form a ring */
	unsigned turn;		/* messages that it may still give before the next one's turn */
	unsigned ready_count;
	bool polls_first; /* a message from `current` is likely within microseconds */
	bool may_back_off;
	struct backoff backoff;
	struct pause *pauses;
	struct source *viewed;
	uint32_t viewed_len;
	unsigned turn_after_view;
	void *assembled; /* the viewed message, if it lay in pieces */
};

void receiver_init(struct receiver *receiver, bool may_back_off);
void receiver_close(struct receiver *receiver);
void receiver_make_ready(struct receiver *receiver, struct source *source);
void receiver_make_unready(struct receiver *receiver, struct source *source);

/* The sources from @from take no turns until it is resumed, which returns whether any was ready. */
int receiver_pause(struct receiver *receiver, const struct xport_addr *from);
bool receiver_resume(struct receiver *receiver, const struct xport_addr *from);
bool receiver_has_paused(const struct receiver *receiver, const struct xport_addr *from);

/* Finds the next message and leaves it queued. The four calls below then apply to it. */
int receiver_peek(struct receiver *receiver, struct record *record);
/* Returns the length. -EMSGSIZE leaves the message queued. */
ssize_t receiver_take(struct receiver *receiver, const struct record *record, void *buf,
		      size_t cap);
/* @parts have room for all of it, or are NULL to drop it unread. */
ssize_t receiver_scatter(struct receiver *receiver, const struct record *record,
			 const struct iovec *parts);
int receiver_begin_view(struct receiver *receiver, const struct record *record, const void **buf);

static inline const struct xport_addr *receiver_from(const struct receiver *receiver)
{
	return &receiver->current->from;
}

/* -EINVAL: there is no view. */
int receiver_end_view(struct receiver *receiver);

static inline bool receiver_has_view(const struct receiver *receiver)
{
	return receiver->viewed;
}

/* Whether one box is the only ready source, so that a zero at its cursor means no message. */
static inline bool receiver_has_lone_box(const struct receiver *receiver)
{
	return receiver->ready_count == 1 && receiver->turn && receiver->current->reader.readable &&
	       receiver->current->reader.polls_headers;
}

static inline bool receiver_is_viewing(const struct receiver *receiver, const struct source *source)
{
	return receiver->viewed == source;
}

/* Changes with each message from a lone box. */
static inline uint64_t receiver_activity(const struct receiver *receiver)
{
	return receiver->current ? receiver->current->reader.position : 0;
}

void receiver_let_writer_get_ahead(struct receiver *receiver, uint64_t sent);

/* Where one box is the only ready source, polls it alone for a moment, or until @ring has an event.
 * Returns a header or zero. @sent changes whenever the endpoint sends. */
static inline uint64_t receiver_poll_lone_box(struct receiver *receiver,
					      const struct event_ring *ring, uint64_t sent,
					      int polls)
{
	uint64_t header = 0;

	if (!receiver->polls_first || receiver->ready_count != 1 || !receiver->turn ||
	    !receiver->current->reader.readable)
		return 0;
	receiver_let_writer_get_ahead(receiver, sent);

	const struct reader reader = receiver->current->reader; /* a copy stays in registers */
	for (int i = 0; i < polls && !header && !event_ring_pending(ring); i++) {
		cpu_relax();
		header = reader_header(&reader);
	}
	return header;
}

/* Tells the current source's writer that we run on @cpu. If that source is a box, adds what the
 * boxes say to @hints, and returns true. */
bool receiver_observe(struct receiver *receiver, uint32_t cpu, struct wait_hints *hints);
/* After a yield: how many senders have run, as wait_policy_note_yield() counts them. */
unsigned receiver_count_senders(const struct receiver *receiver);

static inline void receiver_end_turn(struct receiver *receiver)
{
	receiver->turn = 0;
}

static inline void receiver_set_polls_first(struct receiver *receiver, bool polls_first)
{
	receiver->polls_first = polls_first;
}

/* The quick path. The next header of the source whose turn it is, or zero. */
static inline uint64_t receiver_quick_header(const struct receiver *receiver)
{
	return receiver->turn && receiver->current ? reader_header(&receiver->current->reader) : 0;
}

/* Whether @header is of a message that needs no further check, and fits @cap. */
static inline bool receiver_is_quick(const struct receiver *receiver, uint64_t header, size_t cap)
{
	uint32_t len = record_len_of(header);

	return record_kind_of(header) == RECORD_MESSAGE && len <= MIN(cap, QUICK_LEN_MAX) &&
	       record_size(len) <= receiver->current->reader.readable;
}

static inline struct record receiver_quick_record(const struct receiver *receiver, uint64_t header)
{
	return (struct record){ RECORD_MESSAGE, record_len_of(header),
				receiver->current->reader.cursor + RECORD_HEADER };
}

static inline uint32_t receiver_take_quickly(struct receiver *receiver, uint64_t header,
					     struct xport_addr *from, void *buf)
{
	struct source *source = receiver->current;
	uint32_t len = record_len_of(header);

	copy_message(buf, source->reader.cursor + RECORD_HEADER, len);
	reader_advance(&source->reader, record_size(len));
	receiver->turn--;
	if (from)
		*from = source->from;
	return len;
}
