/* The streams that a link sends: what each must say, and whose bytes go next.
 *
 * A frame that is lost is not kept: the stream notes that it must speak again, and says what is
 * true by then. A light stream whose bytes fit one small packet uses the priority channel, and all
 * others the data channel. Code outside this folder uses these calls, and none of the fields. */
#pragma once

#include "daemon/base/rail.h"
#include "daemon/link/recovery/packet_builder.h"
#include "daemon/link/streams/owner.h"
#include "daemon/link/streams/scheduler.h"
#include "daemon/link/streams/slots.h"

TAILQ_HEAD(out_list, out_stream);

struct out_streams {
	struct streams_owner *owner;
	struct slots slots; /* a free slot's id is the index of the next free one */
	uint32_t count, first_free, never_used;
	uint64_t serial;
	struct out_list control;		    /* have a frame other than data to send */
	struct out_list finished;		    /* wait for out_closed() */
	struct scheduler schedulers[CHANNEL_COUNT]; /* of those with bytes, and credit for them */
	uint64_t bytes_sent;
	uint32_t sharing_count; /* of the streams that share the window */
};

/* Bytes of one stream that are contiguous in memory, and may be sent now. */
struct piece {
	struct out_stream *stream;
	enum channel channel;
	uint64_t id, position;
	struct span span;
	bool resent;
};

struct out_totals {
	uint64_t bytes_sent;
	uint64_t bytes_queued; /* not yet confirmed */
};

void out_streams_init(struct out_streams *out, struct streams_owner *owner);
/* With no callbacks. */
void out_streams_free(struct out_streams *out);
/* NULL: no memory, or no slot. */
struct out_stream *out_streams_add(struct out_streams *out, const struct stream_offer *offer,
				   void *flow);

/* The connection is over: each stream is offered anew in the next. */
void out_streams_rewind(struct out_streams *out);
/* The node is silent: ends the streams in the slots from @first to before @end. Those that were
 * never accepted are offered anew, unless @for_good. Returns whether there are more slots. */
bool out_streams_fail(struct out_streams *out, bool for_good, uint32_t first, uint32_t end);
/* Those that @to has no memory or slot for stay behind. */
void out_streams_move(struct out_streams *from, struct out_streams *to);
/* Frees the finished streams, and tells the host. */
void out_streams_reap(struct out_streams *out);
struct out_totals out_streams_totals(const struct out_streams *out);

void out_streams_write_control(struct out_streams *out, struct packet_builder *builder);
/* False if nothing is ready on @channel. */
bool out_streams_peek(struct out_streams *out, enum channel channel, struct piece *piece);
/* The first @len bytes of @piece went out in @chunks parts. A turn lasts @quantum bytes. */
void out_streams_take(const struct piece *piece, size_t len, uint32_t chunks, uint64_t quantum);

void out_streams_on_frame(struct out_streams *out, const struct frame *frame);
void out_streams_on_acked(struct out_streams *out, const struct sent_record *record);
void out_streams_on_lost(struct out_streams *out, const struct sent_record *record,
			 uint64_t packets);

static inline uint32_t out_streams_count(const struct out_streams *out)
{
	return out->count;
}

static inline bool out_streams_have_data(const struct out_streams *out, enum channel channel)
{
	return !scheduler_is_idle(&out->schedulers[channel]);
}

static inline bool out_streams_have_control(const struct out_streams *out)
{
	return !TAILQ_EMPTY(&out->control);
}

static inline bool out_streams_have_finished(const struct out_streams *out)
{
	return !TAILQ_EMPTY(&out->finished);
}
