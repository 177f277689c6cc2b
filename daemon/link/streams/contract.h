/* What the mesh of links offers to flows, and asks of them.
 *
 * A flow is a byte stream whose lasting state belongs to the host. A *stream* is a flow's soft
 * state on one link, which either daemon may lose at any time. The mesh keeps no copy of the bytes.
 * Calls from the host only take note: packets leave, and the host is called back, in the mesh's
 * next turn. So a callback may make any call here. Errors are positive errnos. */
#pragma once

#include "daemon/base/ip.h"
#include "proto/packet.h"

#include <stddef.h>

struct out_stream;
struct in_stream;

/* What a sender asks for. The mesh carries it and reads only @topic, the sender's uid and the
 * last three fields. */
struct stream_offer {
	uint64_t flow_id; /* rises with each flow of the sending node, also across restarts */
	uint64_t from_incarnation;
	uint64_t to_incarnation; /* 0: whoever holds the port */
	uint32_t to_user;	 /* the user tag that the holder must have, or 0 */
	uint16_t from_port, to_port;
	uint16_t topic;		     /* 0 unless it is for a feed */
	bool watches;		     /* it carries nothing, and only waits for the holder's end */
	uint64_t terms[OFFER_TERMS]; /* of a feed; carried only with a topic */
	struct credentials sender;
	struct ip to;
	uint64_t position; /* confirmed so far; any value at a flow's start */
	bool resumes;	   /* the flow was accepted before, so the receiver must know it */
};

struct stream_accept {
	uint64_t incarnation;
	uint32_t message_max;
	uint64_t position; /* the receiver has all before this */
	uint32_t uid;
};

/* How a receiver ends or refuses a flow. */
struct stream_verdict {
	int error;	   /* 0 if it closed in good order, else ECONNRESET, EMSGSIZE, EPROTO... */
	uint64_t position; /* what reached its queue */
	uint64_t consumed; /* what it read */
};

/* How a sender ends a flow. */
enum stream_ending { ENDING_CLOSED, ENDING_DIED, ENDING_ABORTED, ENDING_RETIRED };

/* Whole records, around the first byte that a sender has no credit for. */
struct stream_need {
	uint64_t start, end;
	uint64_t backlog_end; /* all that the sender has queued */
};

/* A run of a flow's bytes that is contiguous in memory. */
struct span {
	uint8_t *bytes;
	size_t len;
};

struct stream_host {
	/* Sending. @flow is the pointer given to out_stream_open(). */

	/* Comes again each time the mesh has resumed the stream; no data leaves before it. */
	void (*out_accepted)(void *flow, const struct stream_accept *accept);
	/* @position is unconfirmed and queued. An empty span means that the client has corrupted
	 * its queue: send nothing of this stream, which the host is about to close. */
	struct span (*out_bytes)(void *flow, uint64_t position);
	struct stream_need (*out_need)(void *flow, uint64_t credit);
	void (*out_confirmed)(void *flow, uint64_t position);
	/* The host answers with out_stream_close(). A silent node is EHOSTUNREACH, with both
	 * positions 0. */
	void (*out_ended)(void *flow, const struct stream_verdict *verdict);
	/* The close was acknowledged, or never will be. The stream is freed. */
	void (*out_closed)(void *flow);

	/* Receiving. @flow is the pointer last given to an in_stream_*() call. */

	/* The host answers, now or later, with in_stream_accept() or in_stream_end(); to answer
	 * later it calls in_stream_hold() now. An offer for a flow that still has a stream means
	 * that the old one is stale: the host drops it. */
	void (*in_offered)(struct stream_host *host, struct in_stream *stream,
			   const struct ip *from, uint64_t node_id,
			   const struct stream_offer *offer);
	/* Where the bytes at @position go, which is within the credit and not yet published. */
	struct span (*in_room)(void *flow, uint64_t position);
	/* All before @position has arrived. It is confirmed to the sender only after this, and not
	 * if the host ends the stream here. */
	void (*in_arrived)(void *flow, uint64_t position);
	void (*in_needed)(void *flow, const struct stream_need *need);
	/* The stream is freed after these two. */
	void (*in_closed)(void *flow, enum stream_ending ending);
	/* @error 0: the peer restarted or moved, and may offer the flow again. */
	void (*in_lost)(void *flow, int error);

	/* A handshake showed who is at @ip. A node keeps its id until it loses its ledger. */
	void (*node_met)(struct stream_host *host, const struct ip *ip, uint64_t node_id);

	/* For a sender, if set: the port is bound and has no room for the flow yet; or, if not
	 * @queued, that may no longer hold. */
	void (*out_queued)(void *flow, bool queued);
	/* If set, they get every call for a stream whose offer has a topic: the second if it
	 * `watches`, and otherwise the first. */
	struct stream_host *feeds, *leases;
};

static inline struct stream_host *stream_host_for(struct stream_host *host,
						  const struct stream_offer *offer)
{
	if (!offer->topic || !host->feeds)
		return host;
	return offer->watches ? host->leases : host->feeds;
}

enum stream_wait {
	WAITS_FOR_NOTHING,
	WAITS_FOR_NODE,
	WAITS_FOR_PORT,
	WAITS_FOR_CREDIT,
	WAITS_FOR_NETWORK
};

/* The flow's bytes now reach to @end. */
void out_stream_extend(struct out_stream *stream, uint64_t end);
/* Offers the flow afresh, which voids its credit. Only while nothing is unconfirmed. */
void out_stream_renew(struct out_stream *stream);
/* From here on the mesh makes no call for the flow but out_closed(). */
void out_stream_close(struct out_stream *stream, enum stream_ending ending);
enum stream_wait out_stream_wait(const struct out_stream *stream);
/* Bytes that the link needs in flight to stay full. A queue should hold twice as many, and no more:
 * a short one stays in the cache. */
uint64_t out_stream_window(const struct out_stream *stream);

void in_stream_hold(struct in_stream *stream, void *flow);
/* For a stream that is held: tells its sender that the port is bound, and to wait for room. */
void in_stream_queue(struct in_stream *stream);
void in_stream_accept(struct in_stream *stream, const struct stream_accept *accept, void *flow);
/* There is room up to @position. It only rises; at first there is none. */
void in_stream_grant(struct in_stream *stream, uint64_t position);
/* No more data is taken. in_closed() or in_lost() follows, unless @flow is NULL. */
void in_stream_end(struct in_stream *stream, const struct stream_verdict *verdict, void *flow);
/* The host lets go of the stream, and hears no more of it. A live sender offers the flow again. */
void in_stream_drop(struct in_stream *stream);
