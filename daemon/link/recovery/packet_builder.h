/* A packet of frames while it is being filled. */
#pragma once

#include "daemon/link/recovery/sent_list.h"

struct packet_builder {
	uint8_t *body;
	struct cursor room;
	struct sent_list *sent;
	uint64_t now_ns;
	bool wants_ack; /* it has a record in the sent list */
};

/* Adds a stream's frame, and the record that will tell of its fate. False: there is no room. */
static inline bool packet_builder_add(struct packet_builder *builder, const struct frame *frame)
{
	bool is_data = frame->type == FRAME_DATA;

	if (!sent_list_reserve(builder->sent) || !frame_write(&builder->room, frame))
		return false;
	sent_list_push(builder->sent,
		       &(struct sent_record){ .pending = 1,
					      .sent_ns = builder->now_ns,
					      .stream = frame->stream,
					      .position = is_data ? frame->data.position : 0,
					      .data_len = is_data ? (uint16_t)frame->data.len : 0,
					      .kind = (uint8_t)frame->type });
	builder->wants_ack = true;
	return true;
}
