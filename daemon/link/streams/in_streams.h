/* The streams that a link receives: which bytes have come, and what the sender must be told.
 *
 * Confirmations and most credit are in no hurry. They ride on the next packet that leaves anyway,
 * at the latest with the ACK. Code outside this folder uses these calls, and none of the fields. */
#pragma once

#include "daemon/link/recovery/packet_builder.h"
#include "daemon/link/streams/owner.h"
#include "daemon/link/streams/slots.h"

#include <sys/queue.h>

struct in_streams {
	struct streams_owner *owner;
	struct slots slots;
	struct in_sender *senders; /* by incarnation */
	uint32_t count;
	TAILQ_HEAD(, in_stream) control; /* have a frame to send */
	bool urgent;			 /* and it is worth a packet of its own */
	uint64_t bytes_received;
};

/* Consecutive bytes of a stream, lying in @count packets that are @stride apart. */
struct chunks {
	uint64_t stream, position;
	const uint8_t *bytes;
	size_t len, stride; /* @len is of each */
	uint32_t count;
};

void in_streams_init(struct in_streams *in, struct streams_owner *owner);
enum { LOSE_SILENTLY = -1 };
/* Frees those in the slots from @first to before @end. in_lost() says @error, unless that is
 * LOSE_SILENTLY. True: there are more slots, and no packet may pass until they have followed. */
bool in_streams_lose(struct in_streams *in, int error, uint32_t first, uint32_t end);

/* Whether any stream is from the endpoint @incarnation. */
bool in_streams_come_from(const struct in_streams *in, uint64_t incarnation);

void in_streams_write_control(struct in_streams *in, struct packet_builder *builder);

/* These two return false if the packet must not be acknowledged, so that it comes again. */
bool in_streams_on_data(struct in_streams *in, const struct chunks *chunks);
bool in_streams_on_frame(struct in_streams *in, const struct frame *frame, const struct ip *from,
			 uint64_t node_id);
void in_streams_on_lost(struct in_streams *in, const struct sent_record *record);

/* An ACK is leaving, and confirmations wait for no longer than that. */
static inline void in_streams_hurry(struct in_streams *in)
{
	in->urgent = !TAILQ_EMPTY(&in->control);
}

static inline bool in_streams_are_urgent(const struct in_streams *in)
{
	return in->urgent;
}

static inline uint32_t in_streams_count(const struct in_streams *in)
{
	return in->count;
}

static inline uint64_t in_streams_bytes_received(const struct in_streams *in)
{
	return in->bytes_received;
}
