#include "daemon/drivers/dapl/connection.h"

#include "daemon/drivers/dapl/dispatcher.h"
#include "daemon/drivers/dapl/status.h"

#define LINGER_NS MSEC(20)
/* An endpoint that never reached its peer may never flush its receives. */
enum { LINGER_ROUNDS_MAX = 50 };

DAT_RETURN connection_post_receive(struct connection *connection, uint32_t index)
{
	DAT_LMR_TRIPLET segment = region_segment(
		&connection->buffers, connection_buffer(connection, index), connection->stride);
	DAT_DTO_COOKIE cookie = { .as_ptr = &connection->cookies[OPERATION_RECEIVE] };
	DAT_RETURN status = dat_ep_post_recv(connection->endpoint, 1, &segment, cookie,
					     DAT_COMPLETION_DEFAULT_FLAG);

	connection->receives += !status;
	return status;
}

static DAT_RETURN create_endpoint(struct connection *connection)
{
	struct adapter *adapter = connection->adapter;
	const struct dispatcher *dispatcher = connection->dispatcher;
	const DAT_EP_ATTR attributes = {
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = (DAT_SEG_LENGTH)connection->stride,
		.max_rdma_size = (DAT_SEG_LENGTH)adapter->config.rdma_pipeline_frag_size,
		.qos = DAT_QOS_BEST_EFFORT,
		.max_recv_dtos = (DAT_COUNT)connection->receive_count + SPARE_RECEIVES,
		.max_request_dtos = (DAT_COUNT)adapter->config.max_request_dtos,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.max_rdma_write_iov = 1,
	};

	return dat_ep_create(adapter->zone.ia, adapter->zone.pz, dispatcher->completions,
			     dispatcher->completions, dispatcher->changes, &attributes,
			     &connection->endpoint);
}

static DAT_RETURN set_up(struct connection *connection)
{
	struct adapter *adapter = connection->adapter;
	size_t size = connection->receive_count * connection->stride +
		      CONTROL_RECEIVES * sizeof(struct control_message);

	DAT_RETURN status = region_create(&connection->buffers, &adapter->zone, size, false);
	if (status) {
		adapter_lacks_memory(adapter, status);
		return status;
	}
	status = dispatcher_join(adapter, &connection->dispatcher);
	if (!status)
		status = create_endpoint(connection);
	for (uint32_t i = 0; !status && i < connection->receive_count; i++)
		status = connection_post_receive(connection, i);
	if (status)
		return status;
	HASH_ADD_PTR(adapter->connections, endpoint, connection);
	return connection->hh.tbl ? DAT_SUCCESS : STATUS_NO_MEMORY;
}

DAT_RETURN connection_create(struct connection **created, struct adapter *adapter,
			     enum channel channel)
{
	struct connection *connection = malloc(sizeof(*connection));
	if (!connection)
		return STATUS_NO_MEMORY;

	enum pool_kind like = channel == CHANNEL_PRIORITY ? POOL_PRIORITY : POOL_PACKET;
	*connection = (struct connection){
		.adapter = adapter,
		.channel = channel,
		.stride = adapter->pools[like].stride,
		.receive_count = (uint32_t)adapter->config.num_recvs + CONTROL_RECEIVES,
		.last_heard_sleep = NEVER,
		.created_ns = clock_now_ns(),
	};
	connection->deadline_ns = connection->created_ns + adapter->config.timeout_ns;
	for (enum operation operation = 0; operation < OPERATION_COUNT; operation++)
		connection->cookies[operation] = (struct cookie){ connection, operation };
	STAILQ_INIT(&connection->sending);
	TAILQ_INSERT_TAIL(&adapter->connecting, connection, timed);
	adapter->counters.dapl_connections++;

	DAT_RETURN status = set_up(connection);
	if (status)
		connection_retire(connection);
	else
		*created = connection;
	return status;
}

struct connection *connection_find(const struct adapter *adapter, DAT_EP_HANDLE endpoint)
{
	struct connection *connection;

	HASH_FIND_PTR(adapter->connections, &endpoint, connection);
	return connection;
}

void connection_established(struct connection *connection)
{
	TAILQ_REMOVE(&connection->adapter->connecting, connection, timed);
	connection->state = CONNECTION_OPEN;
}

void connection_set_polling(struct connection *connection, bool polling)
{
	if (polling == connection->credits.polling)
		return;
	connection->credits.polling = polling;
	if (polling)
		LIST_INSERT_HEAD(&connection->adapter->polled, connection, polled);
	else
		LIST_REMOVE(connection, polled);
}

static void disconnect(struct job *job)
{
	struct connection *connection = CONTAINER_OF(job, struct connection, job);

	/* Every provider flushes at once; "abrupt" would add a wait for the peer's answer. */
	if (connection->endpoint)
		dat_ep_disconnect(connection->endpoint, DAT_CLOSE_GRACEFUL_FLAG);
}

static void release(struct job *job)
{
	struct connection *connection = CONTAINER_OF(job, struct connection, job);

	if (connection->endpoint)
		dat_ep_free(connection->endpoint);
	region_destroy(&connection->exposed);
	region_destroy(&connection->buffers);
}

static void hand_to_worker(struct connection *connection, void (*run)(struct job *job))
{
	connection->job.run = run;
	worker_submit(&connection->adapter->worker, &connection->job);
}

static void linger(struct connection *connection)
{
	connection->deadline_ns = clock_now_ns() + LINGER_NS;
	connection->lingered++;
	TAILQ_INSERT_TAIL(&connection->adapter->lingering, connection, timed);
}

void connection_retire(struct connection *connection)
{
	struct adapter *adapter = connection->adapter;

	if (connection->state == CONNECTION_RETIRED)
		return;
	if (connection->state == CONNECTION_PENDING)
		TAILQ_REMOVE(&adapter->connecting, connection, timed);
	if (connection->hh.tbl)
		HASH_DEL(adapter->connections, connection);
	if (connection->state == CONNECTION_OPEN || connection->accepted)
		HASH_ADD_PTR(adapter->disconnecting, endpoint, connection);
	connection->state = CONNECTION_RETIRED;
	connection_set_polling(connection, false);
	if (connection->channel == CHANNEL_PRIORITY && connection->ours.slots)
		adapter->counters.dapl_rings--;
	if (connection->dispatcher && connection->dispatcher->overflowed)
		linger(connection);
	else
		hand_to_worker(connection, disconnect);
}

static struct connection *find_disconnecting(const struct adapter *adapter, DAT_EP_HANDLE endpoint)
{
	struct connection *connection;

	HASH_FIND_PTR(adapter->disconnecting, &endpoint, connection);
	return connection;
}

void connection_note_disconnected(struct adapter *adapter, DAT_EP_HANDLE endpoint)
{
	struct connection *connection = find_disconnecting(adapter, endpoint);

	if (connection)
		HASH_DEL(adapter->disconnecting, connection);
}

void connections_collect(struct adapter *adapter)
{
	for (struct job *job; (job = worker_collect(&adapter->worker));)
		linger(CONTAINER_OF(job, struct connection, job));
}

static bool may_yet_disconnect(const struct connection *connection)
{
	return connection->job.run == disconnect && connection->lingered < LINGER_ROUNDS_MAX &&
	       find_disconnecting(connection->adapter, connection->endpoint);
}

static bool may_yet_complete(const struct connection *connection)
{
	if (!connection->requests && !connection->receives)
		return false;
	return connection->lingered < LINGER_ROUNDS_MAX || !connection->dispatcher->drained;
}

/* Disconnecting spins until the newest receive has completed, which is for ever if that completion
 * was lost. Now that the dispatcher has room again, give it a newer one. */
static void disconnect_after_overflow(struct connection *connection)
{
	connection_post_receive(connection, 0);
	hand_to_worker(connection, disconnect);
}

static void release_endpoint(struct connection *connection)
{
	connection_note_disconnected(connection->adapter, connection->endpoint);
	hand_to_worker(connection, release);
}

static void destroy(struct connection *connection)
{
	struct adapter *adapter = connection->adapter;

	for (struct buffer *buffer; (buffer = STAILQ_FIRST(&connection->sending));) {
		STAILQ_REMOVE_HEAD(&connection->sending, entry);
		pool_give(buffer);
	}
	if (connection->dispatcher)
		dispatcher_leave(adapter, connection->dispatcher);
	adapter->counters.dapl_connections--;
	free(connection);
}

void connections_expire(struct adapter *adapter, uint64_t now_ns)
{
	struct connection *connection;

	while ((connection = TAILQ_FIRST(&adapter->lingering)) &&
	       connection->deadline_ns <= now_ns) {
		TAILQ_REMOVE(&adapter->lingering, connection, timed);
		if (may_yet_complete(connection) || may_yet_disconnect(connection))
			linger(connection);
		else if (!connection->job.run)
			disconnect_after_overflow(connection);
		else if (connection->job.run == disconnect)
			release_endpoint(connection);
		else
			destroy(connection);
	}
}

static uint64_t first_deadline(const struct connection_queue *queue)
{
	return TAILQ_EMPTY(queue) ? NEVER : TAILQ_FIRST(queue)->deadline_ns;
}

uint64_t connections_deadline(const struct adapter *adapter)
{
	return MIN(first_deadline(&adapter->connecting), first_deadline(&adapter->lingering));
}
