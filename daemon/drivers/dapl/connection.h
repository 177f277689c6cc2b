/* One DAT endpoint, from its creation to its end. It never reconnects: its peer makes another.
 *
 * DAT delivers completions and the news of the disconnect after an endpoint has closed, and uses
 * the endpoint as it does so. A retired connection is therefore disconnected, left to linger until
 * those are in, freed, and left to linger again. Pointers to it stay valid until
 * connections_expire(). */
#pragma once

#include "daemon/base/util.h"
#include "daemon/drivers/dapl/adapter.h"
#include "daemon/drivers/dapl/credits.h"

#include <uthash.h>

enum { SPARE_RECEIVES = 1 }; /* for closing after an overflow */

enum connection_state { CONNECTION_PENDING, CONNECTION_OPEN, CONNECTION_RETIRED };

enum operation {
	OPERATION_RECEIVE,
	OPERATION_REQUEST,	/* a send or write */
	OPERATION_LAST_REQUEST, /* one that ends the use of a pool's buffer */
	OPERATION_COUNT,
};

/* What a completion points to. Each queue completes in order, so it need say no more. */
struct cookie {
	struct connection *connection;
	enum operation operation;
};

/* Slots for RDMA writes, as one end knows them. */
struct window {
	uint64_t address, slot_size;
	uint32_t key, slots; /* no slots: there is no window */
	uint32_t next;
};

struct connection {
	struct adapter *adapter;
	struct lane *lane; /* NULL once its peer has no use for it */
	enum channel channel;
	enum connection_state state;
	bool dialled, accepted; /* we made the request, or agreed to the peer's */
	uint64_t
		peer_attempt; /* the peer's requests up to this one are older than the connection */

	DAT_EP_HANDLE endpoint;
	struct dispatcher *dispatcher;
	struct cookie cookies[OPERATION_COUNT];
	uint32_t requests, receives; /* posted, and not yet completed */
	struct credits credits;

	struct region buffers; /* the receives, then the control messages that we send */
	size_t stride;
	uint32_t receive_count, next_receive, next_control;
	struct buffer_queue sending;

	struct region exposed;
	struct window ours, theirs;
	uint64_t data_received;
	uint64_t last_heard_sleep; /* adapter->sleeps at the last priority packet */

	uint64_t created_ns, deadline_ns;
	unsigned lingered;
	struct job job;
	TAILQ_ENTRY(connection) timed;
	LIST_ENTRY(connection) polled;
	UT_hash_handle hh;
};

/* Makes an endpoint with its receives posted, and starts the clock of dapl.timeout. */
DAT_RETURN connection_create(struct connection **created, struct adapter *adapter,
			     enum channel channel);
struct connection *connection_find(const struct adapter *adapter, DAT_EP_HANDLE endpoint);
void connection_established(struct connection *connection);
/* Starts to take it down. */
void connection_retire(struct connection *connection);
/* The library has reported the end of @endpoint's connection. */
void connection_note_disconnected(struct adapter *adapter, DAT_EP_HANDLE endpoint);

DAT_RETURN connection_post_receive(struct connection *connection, uint32_t index);
void connection_set_polling(struct connection *connection, bool polling);

static inline uint8_t *connection_buffer(const struct connection *connection, uint32_t index)
{
	return connection->buffers.base + index * connection->stride;
}

/* Returns the offset of the slot whose turn it is, and moves on. */
static inline uint64_t window_advance(struct window *window)
{
	uint64_t offset = window->next * window->slot_size;

	if (++window->next == window->slots)
		window->next = 0;
	return offset;
}

/* Takes back retired connections from the worker. */
void connections_collect(struct adapter *adapter);
/* Moves on those that have lingered long enough. */
void connections_expire(struct adapter *adapter, uint64_t now_ns);
/* When the next has lingered long enough or outlasted dapl.timeout, or NEVER. */
uint64_t connections_deadline(const struct adapter *adapter);
