#include "daemon/drivers/dapl/send.h"

#include "daemon/drivers/dapl/peer.h"
#include "daemon/drivers/dapl/status.h"

enum { BULK_REQUESTS = 2 }; /* the write and its notice */

static bool has_room(const struct connection *connection, uint32_t requests)
{
	return connection->requests + requests <= connection->adapter->config.max_request_dtos;
}

static void note_request(struct connection *connection, DAT_RETURN status)
{
	if (status)
		peer_lose(connection, status_text(status));
	else
		connection->requests++;
}

static void post_message(struct connection *connection, DAT_LMR_TRIPLET segment,
			 enum operation operation)
{
	DAT_DTO_COOKIE cookie = { .as_ptr = &connection->cookies[operation] };

	note_request(connection, dat_ep_post_send(connection->endpoint, 1, &segment, cookie,
						  DAT_COMPLETION_DEFAULT_FLAG));
}

static void post_write(struct connection *connection, DAT_LMR_TRIPLET segment,
		       enum operation operation)
{
	struct window *window = &connection->theirs;
	DAT_DTO_COOKIE cookie = { .as_ptr = &connection->cookies[operation] };
	DAT_RMR_TRIPLET slot = { .virtual_address = window->address + window_advance(window),
				 .segment_length = segment.segment_length,
				 .rmr_context = window->key };

	note_request(connection, dat_ep_post_rdma_write(connection->endpoint, 1, &segment, cookie,
							&slot, DAT_COMPLETION_DEFAULT_FLAG));
}

void send_control_if_due(struct connection *connection)
{
	if (connection->state != CONNECTION_OPEN || !credits_want_control(&connection->credits) ||
	    !has_room(connection, 1))
		return;

	const struct window *window = &connection->ours;
	const struct control_message message = {
		.header = credits_spend(&connection->credits, TRANSFER_CONTROL),
		.offer = { .address = htole64(window->address),
			   .key = htole32(window->key),
			   .slots = htole32(window->slots),
			   .slot_size = htole64(window->slot_size) },
	};
	/* Having credit means that the peer has received what was last sent from here. */
	uint8_t *bytes = connection_buffer(connection, connection->receive_count) +
			 connection->next_control * sizeof(message);
	connection->next_control = (connection->next_control + 1) % CONTROL_RECEIVES;
	memcpy(bytes, &message, sizeof(message));
	connection->adapter->counters.dapl_credit_messages++;
	post_message(connection, region_segment(&connection->buffers, bytes, sizeof(message)),
		     OPERATION_REQUEST);
}

void send_completed(struct connection *connection, enum operation operation)
{
	if (operation == OPERATION_LAST_REQUEST) {
		struct buffer *buffer = STAILQ_FIRST(&connection->sending);

		STAILQ_REMOVE_HEAD(&connection->sending, entry);
		pool_give(buffer);
	}
	send_control_if_due(connection);
}

static bool can_go_eager(const struct connection *connection)
{
	return connection->channel == CHANNEL_PRIORITY && connection->credits.peer_polls &&
	       credits_have(&connection->credits, CREDIT_SLOT);
}

/* How many packets one write into the peer's window takes. */
static unsigned bulk_capacity(const struct connection *connection, size_t packet_len)
{
	const struct dapl_config *config = &connection->adapter->config;

	if (connection->channel != CHANNEL_DATA || config->max_request_dtos < BULK_REQUESTS)
		return 0;
	return (unsigned)(MIN(connection->theirs.slot_size, config->rdma_pipeline_frag_size) /
			  packet_len);
}

/* How many packets it can send now. */
static unsigned allowance(const struct connection *connection, size_t packet_len)
{
	const struct credits *credits = &connection->credits;
	unsigned capacity = bulk_capacity(connection, packet_len);

	if (capacity < 2)
		return has_room(connection, 1) &&
		       (can_go_eager(connection) || credits_have(credits, CREDIT_MESSAGE));
	/* A full window is worth waiting for: single packets would use up its notices' credit. */
	bool ready = has_room(connection, BULK_REQUESTS) && credits_have(credits, CREDIT_SLOT) &&
		     credits_have(credits, CREDIT_MESSAGE);
	return ready ? capacity : 0;
}

static struct buffer *borrow(struct adapter *adapter, struct pool *pool)
{
	bool grows = !pool_peek(pool) && adapter_may_register(adapter);
	DAT_RETURN status = grows ? pool_grow(pool) : DAT_SUCCESS;

	if (status)
		adapter_lacks_memory(adapter, status);
	adapter->loan.pool = pool;
	return pool_peek(pool);
}

bool send_claim(struct route *route, enum channel channel, size_t packet_len, struct burst *burst)
{
	struct adapter *adapter = adapter_of(route->rail);
	struct peer *peer = peer_of(route);

	assert(packet_len <= (channel == CHANNEL_DATA ? route->packet_max : PRIORITY_PACKET_MAX));
	if (!peer->lanes[channel].connection)
		peer_dial(peer, channel);
	/* Between attempts nothing would wake a caller that was told to wait: take the packet, and
	 * lose it. */
	const struct connection *connection = peer->lanes[channel].connection;
	if (connection && connection->state != CONNECTION_OPEN)
		return false;
	unsigned capacity = connection ? allowance(connection, packet_len) : 1;
	if (!capacity) {
		adapter->counters.dapl_credit_waits++;
		return false;
	}

	enum pool_kind single = channel == CHANNEL_PRIORITY ? POOL_PRIORITY : POOL_PACKET;
	struct buffer *buffer = capacity > 1 ? borrow(adapter, &adapter->pools[POOL_BURST]) : NULL;
	if (!buffer) {
		capacity = 1;
		buffer = borrow(adapter, &adapter->pools[single]);
	}
	if (!buffer) {
		adapter->counters.dapl_buffer_waits++;
		return false;
	}
	adapter->loan.packet_len = packet_len;
	*burst = (struct burst){ buffer->bytes + sizeof(struct header), packet_len, capacity };
	return true;
}

static void write_header(struct connection *connection, const struct buffer *buffer,
			 enum transfer transfer, size_t len)
{
	struct header header = credits_spend(&connection->credits, transfer);

	header.len = htole32((uint32_t)len);
	header.packet_len = htole16((uint16_t)connection->adapter->loan.packet_len);
	memcpy(buffer->bytes, &header, sizeof(header));
}

static void send_message(struct connection *connection, const struct buffer *buffer, size_t len)
{
	write_header(connection, buffer, TRANSFER_PACKET, len);
	connection->adapter->counters.dapl_sent_messages++;
	post_message(connection,
		     region_segment(buffer->region, buffer->bytes, sizeof(struct header) + len),
		     OPERATION_LAST_REQUEST);
}

static void send_eager(struct connection *connection, const struct buffer *buffer, size_t len)
{
	size_t size = sizeof(struct header) + len;

	write_header(connection, buffer, TRANSFER_EAGER, len);
	uint64_t checksum = eager_checksum(buffer->bytes, size);
	memcpy(buffer->bytes, &checksum, sizeof(checksum));
	connection->adapter->counters.dapl_sent_eager++;
	post_write(connection, region_segment(buffer->region, buffer->bytes, size),
		   OPERATION_LAST_REQUEST);
}

static void send_bulk(struct connection *connection, const struct buffer *buffer, size_t len,
		      unsigned count)
{
	write_header(connection, buffer, TRANSFER_BULK, len);
	connection->adapter->counters.dapl_sent_bulk += count;
	connection->adapter->counters.dapl_bulk_writes++;
	post_write(connection,
		   region_segment(buffer->region, buffer->bytes + sizeof(struct header), len),
		   OPERATION_REQUEST);
	if (connection->state == CONNECTION_OPEN)
		post_message(connection,
			     region_segment(buffer->region, buffer->bytes, sizeof(struct header)),
			     OPERATION_LAST_REQUEST);
}

void send_packets(struct route *route, enum channel channel, unsigned count, size_t last_len)
{
	struct adapter *adapter = adapter_of(route->rail);
	struct connection *connection = peer_of(route)->lanes[channel].connection;

	if (!connection || !count) {
		adapter->counters.dapl_dropped += count;
		return;
	}
	struct buffer *buffer = pool_take(adapter->loan.pool);
	size_t len = (count - 1) * adapter->loan.packet_len + last_len;

	STAILQ_INSERT_TAIL(&connection->sending, buffer, entry);
	if (buffer->pool == &adapter->pools[POOL_BURST] && (count > 1 || len == route->packet_max))
		send_bulk(connection, buffer, len, count);
	else if (can_go_eager(connection))
		send_eager(connection, buffer, len);
	else
		send_message(connection, buffer, len);
}
