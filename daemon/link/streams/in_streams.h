/* The streams that a link receives: which bytes have come, and what the sender must be told.
 *
 * Confirmations and most credit are in no hurry. They ride on the next packet that leaves anyway,
 * at the latest with the ACK. */
#pragma once

#include "daemon/link/recovery/packet_builder.h"
#include "daemon/link/stream.h"
#include "daemon/link/streams/slots.h"

#include <sys/queue.h>

struct link;

struct in_streams {
	struct slots slots;
	uint32_t count;
	TAILQ_HEAD(, in_stream) news;
	bool urgent; /* the news is worth a packet of its own */
};

/* Consecutive bytes of a stream, lying in @count packets that are @stride apart. */
struct chunks {
	uint64_t stream, position;
	const uint8_t *bytes;
	size_t len, stride; /* @len is of each */
	uint32_t count;
};

void in_streams_init(struct in_streams *in);
enum { LOSE_SILENTLY = -1 };
/* Frees them all. in_lost() says @error, unless that is LOSE_SILENTLY. */
void in_streams_lose(struct link *link, int error);

void in_streams_write_news(struct link *link, struct packet_builder *builder);

/* These two return false if the packet must not be acknowledged, so that it comes again. */
bool in_streams_on_data(struct link *link, const struct chunks *chunks);
bool in_streams_on_frame(struct link *link, const struct frame *frame);
void in_streams_on_lost(struct link *link, const struct record *record);
