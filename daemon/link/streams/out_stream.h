/* One outgoing stream, as out_streams.c and out_frames.c share it. */
#pragma once

#include "daemon/link/streams/out_streams.h"

enum out_stream_state {
	OUT_STREAM_OFFERING,
	OUT_STREAM_OPEN,
	OUT_STREAM_ENDED,	/* waits for the host to close it */
	OUT_STREAM_UNREACHABLE, /* the same, with nobody to tell */
	OUT_STREAM_CLOSING,
	OUT_STREAM_FINISHED,
};

struct out_stream {
	/* confirmed <= next <= end */
	uint64_t confirmed, next, end;
	uint64_t credit;
	struct ranges lost;
	uint64_t id;
	struct out_streams *out;
	void *flow;
	enum out_stream_state state;

	struct scheduler_entry places[CHANNEL_COUNT];
	struct out_list *list; /* the control list, the finished list, or NULL */
	TAILQ_ENTRY(out_stream) list_entry;
	bool offer_due, offer_arrived, close_due;
	bool need_told; /* for the present credit */
	bool may_be_known;
	bool shares_window; /* it is heavy, and has credit */
	bool queued;	    /* its port is bound, and has no room for it yet */
	enum stream_ending ending;
	struct stream_offer offer;
};

static inline struct stream_host *host_of(const struct out_stream *stream)
{
	return stream_host_for(stream->out->owner->host, &stream->offer);
}

static inline uint64_t unsent_bytes(const struct out_stream *stream)
{
	uint64_t limit = earlier(stream->end, stream->credit);

	return before(stream->next, limit) ? limit - stream->next : 0;
}

/* The control frame that @stream should send next, or padding. */
enum frame_type out_stream_control(const struct out_stream *stream);
/* Follows every change to a stream, and puts it on the right lists. */
void out_stream_refile(struct out_stream *stream);
void out_stream_set_state(struct out_stream *stream, enum out_stream_state state);
void out_stream_set_queued(struct out_stream *stream, bool queued);
/* Takes a new id, which makes all that is still on its way for the old one meaningless. */
void out_stream_offer_anew(struct out_stream *stream);
/* Tells the host, unless the stream had ended already. */
void out_stream_end(struct out_stream *stream, enum out_stream_state state,
		    struct stream_verdict verdict);
