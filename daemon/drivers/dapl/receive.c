#include "daemon/drivers/dapl/receive.h"

#include "daemon/drivers/dapl/peer.h"
#include "daemon/drivers/dapl/send.h"
#include "daemon/drivers/dapl/status.h"

static void grant_window(struct connection *connection, uint64_t slots, uint64_t slot_size,
			 uint64_t threshold)
{
	struct adapter *adapter = connection->adapter;
	struct region *region = &connection->exposed;

	if (!adapter_may_register(adapter))
		return;
	DAT_RETURN status = region_create(region, &adapter->zone, slots * slot_size, true);
	if (status) {
		adapter_lacks_memory(adapter, status);
		return;
	}
	connection->ours = (struct window){ .address = (uintptr_t)region->base,
					    .key = region->remote_key,
					    .slots = (uint32_t)slots,
					    .slot_size = slot_size };
	connection->credits.in[CREDIT_SLOT].threshold = (uint32_t)threshold;
	connection->credits.offer_is_new = true;
}

/* Starting and stopping to poll cost a message each, which a lone packet would not repay. */
static void consider_ring(struct connection *connection)
{
	struct adapter *adapter = connection->adapter;
	const struct dapl_config *config = &adapter->config;
	bool busy = connection->last_heard_sleep == adapter->sleeps;

	connection->last_heard_sleep = adapter->sleeps;
	if (!busy)
		return;
	if (!connection->ours.slots && config->use_eager_rdma &&
	    adapter->counters.dapl_rings < config->max_eager_rdma_peers) {
		grant_window(connection, config->eager_rdma_num, RING_SLOT_SIZE,
			     config->eager_rdma_win);
		adapter->counters.dapl_rings += connection->ours.slots != 0;
	}
	connection_set_polling(connection, connection->ours.slots);
}

static void consider_bulk(struct connection *connection, size_t len)
{
	const struct dapl_config *config = &connection->adapter->config;

	connection->data_received += len;
	if (connection->ours.slots || connection->data_received < config->rdma_pipeline_send_length)
		return;
	/* Half is handed back while the other half is in flight. */
	grant_window(connection, config->rdma_pipeline_depth, config->rdma_pipeline_frag_size,
		     howmany(config->rdma_pipeline_depth, 2));
}

/* Copies the ring's next transfer to private memory, if it is whole and its turn has come. */
static bool copy_eager(const struct connection *connection, struct header *header)
{
	const uint8_t *slot =
		connection->exposed.base + (size_t)connection->ours.next * RING_SLOT_SIZE;
	const _Atomic uint64_t *checksum = (const _Atomic uint64_t *)slot;
	uint8_t *copy = connection->adapter->private_copy;

	/* The writer is the device. Acquiring keeps the copy from being made any earlier. */
	if (!atomic_load_explicit(checksum, memory_order_acquire))
		return false;
	memcpy(copy, slot, sizeof(*header));
	/* From here on, the compiler may not look at the slot in place of the copy. */
	atomic_signal_fence(memory_order_seq_cst);
	memcpy(header, copy, sizeof(*header));
	size_t len = le32toh(header->len);
	if (le32toh(header->number) != connection->credits.next_in || len > PRIORITY_PACKET_MAX)
		return false;
	memcpy(copy + sizeof(*header), slot + sizeof(*header), len);
	return header->checksum == eager_checksum(copy, sizeof(*header) + len);
}

static bool receive_eager(struct connection *connection, struct rail_receiver *receiver)
{
	struct adapter *adapter = connection->adapter;
	struct header header;

	if (connection->state == CONNECTION_RETIRED || !copy_eager(connection, &header))
		return false;
	size_t len = le32toh(header.len);
	if (!len || !credits_accept(&connection->credits, &header)) {
		peer_protocol_error(connection, "it wrote nonsense into its ring");
		return false;
	}
	memset(connection->exposed.base + window_advance(&connection->ours), 0,
	       sizeof(header.checksum));
	credits_free(&connection->credits, TRANSFER_EAGER);
	adapter->counters.dapl_received_eager++;
	receiver->receive(receiver,
			  &(struct arrival){ .bytes = adapter->private_copy + sizeof(header),
					     .len = len,
					     .packet_len = len });
	return true;
}

bool receive_ring(struct connection *connection, struct rail_receiver *receiver)
{
	uint32_t count = 0;

	while (count < connection->ours.slots && receive_eager(connection, receiver))
		count++;
	if (count)
		send_control_if_due(connection);
	return count;
}

static bool take_packet(struct connection *connection, const struct arrival *packet,
			struct rail_receiver *receiver)
{
	if (!packet->len)
		return false;
	if (connection->channel == CHANNEL_PRIORITY)
		consider_ring(connection);
	else
		consider_bulk(connection, packet->len);
	connection->adapter->counters.dapl_received_messages++;
	receiver->receive(receiver, packet);
	return true;
}

static bool take_bulk(struct connection *connection, const struct header *header,
		      struct rail_receiver *receiver)
{
	struct adapter *adapter = connection->adapter;
	const struct arrival burst = { .bytes = adapter->private_copy,
				       .len = le32toh(header->len),
				       .packet_len = le16toh(header->packet_len) };

	if (connection->channel != CHANNEL_DATA || burst.len > connection->ours.slot_size ||
	    !burst.packet_len || burst.packet_len > MIN(burst.len, adapter->rail.info.packet_max))
		return false;
	memcpy(burst.bytes, connection->exposed.base + window_advance(&connection->ours),
	       burst.len);
	adapter->counters.dapl_received_bulk += howmany(burst.len, burst.packet_len);
	receiver->receive(receiver, &burst);
	return true;
}

/* An offer that lies about the peer's own memory can only break the connection. */
static bool take_offer(struct connection *connection, const struct arrival *body)
{
	struct offer offer;

	if (body->len != sizeof(offer))
		return false;
	memcpy(&offer, body->bytes, sizeof(offer));
	if (!offer.slots || connection->theirs.slots)
		return true;
	connection->theirs = (struct window){ .address = le64toh(offer.address),
					      .key = le32toh(offer.key),
					      .slots = le32toh(offer.slots),
					      .slot_size = le64toh(offer.slot_size) };
	connection->credits.out[CREDIT_SLOT].limit = connection->theirs.slots;
	return connection->theirs.slot_size >= RING_SLOT_SIZE;
}

static bool take_message(struct connection *connection, const struct header *header,
			 const struct arrival *body, struct rail_receiver *receiver)
{
	if (!credits_accept(&connection->credits, header))
		return false;
	switch (header->transfer) {
	case TRANSFER_PACKET:
		return take_packet(connection, body, receiver);
	case TRANSFER_BULK:
		return take_bulk(connection, header, receiver);
	case TRANSFER_CONTROL:
		return take_offer(connection, body);
	default:
		return false;
	}
}

void receive_message(struct connection *connection, size_t size, struct rail_receiver *receiver)
{
	uint32_t index = connection->next_receive;
	uint8_t *bytes = connection_buffer(connection, index);
	struct header header;

	connection->next_receive = (index + 1) % connection->receive_count;
	/* Whatever was written before the message was sent has landed, and comes first. */
	if (connection->channel == CHANNEL_PRIORITY)
		receive_ring(connection, receiver);
	if (connection->state == CONNECTION_RETIRED)
		return;

	memcpy(&header, bytes, sizeof(header));
	const struct arrival body = { .bytes = bytes + sizeof(header),
				      .len = size - sizeof(header),
				      .packet_len = size - sizeof(header) };
	if (size < sizeof(header) || !take_message(connection, &header, &body, receiver))
		peer_protocol_error(connection, "it sent a malformed message");
	if (connection->state == CONNECTION_RETIRED)
		return;

	DAT_RETURN status = connection_post_receive(connection, index);
	if (status) {
		peer_lose(connection, status_text(status));
		return;
	}
	credits_free(&connection->credits, header.transfer);
	send_control_if_due(connection);
}
