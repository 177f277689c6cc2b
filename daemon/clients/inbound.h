/* A flow as its receiver's daemon sees it: from a carrier's stream to the client's slot.
 * It lasts until the sender has finished and the reader has left, in either order. */
#pragma once

#include "daemon/clients/state.h"

void inbound_take_event(struct client *client, uint32_t index);
/* The reader has closed, died or refused the flow. @error is for the verdict. */
void inbound_lose_reader(struct inbound *inbound, int error);
/* No more will arrive. What has is still read, and then the reader sees @ending. */
void inbound_finish(struct inbound *inbound, enum in_state ending, int error);
/* Answers an offer of this flow, whose @stream replaces any that it had. */
void inbound_connect(struct inbound *inbound, const struct carrier *carrier,
		     struct in_stream *stream, uint64_t sender_confirmed);
/* Memory goes to flows in the order that they asked. Stops at the first refusal unless @all. */
void inbounds_retry_starved(struct client *client, bool all);
struct inbound *inbound_find(const struct clients *clients, struct flow_key key);
/* The receiving end of a flow within this node, while it has a reader. */
struct inbound *inbound_find_local(const struct clients *clients, uint64_t flow_id);

/* @client is NULL if the reader has left. Returns NULL if there is no memory. */
struct inbound *inbound_adopt(struct clients *clients, struct client *client,
			      struct inbound_record *record);
/* Makes the client's slot show what the live record says. */
void inbound_show(struct inbound *inbound);
/* Waits for the sender to offer the flow again, and no longer than net.peer_timeout. */
void inbound_await_sender(struct inbound *inbound);
/* Frees this process's view of it. */
void inbound_forget(struct inbound *inbound);
void inbounds_fill_host(struct stream_host *host);
