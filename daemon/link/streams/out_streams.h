/* The streams that a link sends: what each must say, and whose bytes go next.
 *
 * A frame that is lost is not kept: the stream notes that it must speak again, and says what is
 * true by then. Streams with only a little to send wait on the priority channel; the others take
 * turns on the data channel. */
#pragma once

#include "daemon/link/recovery/packet_builder.h"
#include "daemon/link/stream.h"
#include "daemon/link/streams/slots.h"
#include "daemon/rail.h"

#include <sys/queue.h>

struct link;

TAILQ_HEAD(out_list, out_stream);

struct out_streams {
	struct slots slots; /* a free slot's id is the index of the next free one */
	uint32_t count, first_free, never_used;
	uint64_t serial;
	struct out_list news;		      /* have a frame other than data to send */
	struct out_list ready[CHANNEL_COUNT]; /* have bytes, and credit for them */
	struct out_list finished;	      /* wait for out_closed() */
	uint64_t turn_bytes;		      /* sent by the stream whose turn it is */
};

/* Bytes of one stream that are contiguous in memory, and may be sent now. */
struct piece {
	struct out_stream *stream;
	uint64_t id, position;
	struct span span;
	bool resent;
};

void out_streams_init(struct out_streams *out);
/* With no callbacks. */
void out_streams_free(struct out_streams *out);
/* NULL: no memory, or no slot. */
struct out_stream *out_streams_add(struct link *link, const struct stream_offer *offer, void *flow);

/* The connection is over: each stream is offered anew in the next. */
void out_streams_rewind(struct link *link);
/* The node is silent. Only streams that were never accepted stay, to keep trying. */
void out_streams_fail(struct link *link);
void out_streams_move(struct link *from, struct link *to);
/* Frees the finished streams, and tells the host. */
void out_streams_reap(struct link *link);
uint64_t out_streams_backlog(const struct out_streams *out);

void out_streams_write_news(struct link *link, struct packet_builder *builder);
/* False if nothing is ready on @channel. */
bool out_streams_peek(struct link *link, enum channel channel, struct piece *piece);
/* The first @len bytes of @piece went out in @chunks parts. A turn lasts @turn_bytes. */
void out_streams_take(struct link *link, const struct piece *piece, size_t len, uint32_t chunks,
		      uint64_t turn_bytes);

void out_streams_on_frame(struct link *link, const struct frame *frame);
void out_streams_on_acked(struct link *link, const struct record *record);
void out_streams_on_lost(struct link *link, const struct record *record, uint64_t packets);
