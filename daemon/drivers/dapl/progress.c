#include "daemon/drivers/dapl/progress.h"

#include "daemon/drivers/dapl/dispatcher.h"
#include "daemon/drivers/dapl/peer.h"
#include "daemon/drivers/dapl/receive.h"
#include "daemon/drivers/dapl/send.h"

#include <syslog.h>

/* A request costs a few system calls. */
enum { COMPLETIONS_PER_POLL = 32, REQUESTS_PER_POLL = 4 };

static const char *describe_failure(DAT_DTO_COMPLETION_STATUS status)
{
	switch (status) {
	case DAT_DTO_ERR_FLUSHED:
		return "it was closed";
	case DAT_DTO_ERR_TRANSPORT:
		return "the peer stopped answering";
	case DAT_DTO_ERR_REMOTE_ACCESS:
		return "the peer refused an RDMA write";
	case DAT_DTO_ERR_LOCAL_LENGTH:
		return "the peer sent a message that is too long";
	default:
		return "a transfer failed";
	}
}

static void complete(const DAT_DTO_COMPLETION_EVENT_DATA *completion,
		     struct rail_receiver *receiver)
{
	const struct cookie *cookie = completion->user_cookie.as_ptr;
	struct connection *connection = cookie->connection;

	if (cookie->operation == OPERATION_RECEIVE)
		connection->receives--;
	else
		connection->requests--;
	if (connection->state == CONNECTION_RETIRED)
		return;
	if (completion->status == DAT_DTO_ERR_FLUSHED && connection->state == CONNECTION_PENDING)
		return; /* The event that follows says why. */
	if (completion->status != DAT_DTO_SUCCESS)
		peer_lose(connection, describe_failure(completion->status));
	else if (cookie->operation == OPERATION_RECEIVE)
		receive_message(connection, completion->transfered_length, receiver);
	else
		send_completed(connection, cookie->operation);
}

static bool poll_completions(struct adapter *adapter, struct rail_receiver *receiver)
{
	struct dispatcher *dispatcher;
	DAT_EVENT event;
	bool worked = false;

	LIST_FOREACH(dispatcher, &adapter->dispatchers, entry) {
		for (unsigned i = 0;
		     i < COMPLETIONS_PER_POLL && dispatcher_next_completion(dispatcher, &event);
		     i++) {
			complete(&event.event_data.dto_completion_event_data, receiver);
			worked = true;
		}
	}
	return worked;
}

static bool poll_rings(struct adapter *adapter, struct rail_receiver *receiver)
{
	bool worked = false;

	/* The receiver may take any of them off the list; the rest then wait for the next poll. */
	for (struct connection *connection = LIST_FIRST(&adapter->polled); connection;
	     connection = connection->credits.polling ? LIST_NEXT(connection, polled) : NULL)
		worked |= receive_ring(connection, receiver);
	return worked;
}

/* DAT does not always say whose event was lost, so no connection's accounts can be trusted. */
static void recover_from_overflow(struct adapter *adapter, DAT_HANDLE handle)
{
	struct dispatcher *dispatcher;

	/* A device may report each completion that it loses. */
	LIST_FOREACH(dispatcher, &adapter->dispatchers, entry)
		if (dispatcher->completions == handle && dispatcher->overflowed)
			return;
	adapter->counters.dapl_overflows++;
	adapter_log(adapter, LOG_WARNING, "an event dispatcher overflowed; reconnecting");
	LIST_FOREACH(dispatcher, &adapter->dispatchers, entry)
		dispatcher->overflowed = true;
	while (adapter->connections)
		peer_lose(adapter->connections, "events were lost");
}

static void handle_fault(struct adapter *adapter, const DAT_EVENT *event)
{
	DAT_HANDLE handle = event->event_data.asynch_error_event_data.dat_handle;
	struct connection *connection = connection_find(adapter, handle);

	if (event->event_number == DAT_ASYNC_ERROR_EVD_OVERFLOW) {
		recover_from_overflow(adapter, handle);
	} else if (event->event_number != DAT_ASYNC_ERROR_EP_BROKEN) {
		adapter->counters.dapl_adapter_errors++;
		adapter_log(adapter, LOG_WARNING, "the adapter has a fault, or its port changed");
	} else if (connection) {
		peer_lose(connection, "the adapter found a fault in it");
	}
}

static bool poll_faults(struct adapter *adapter)
{
	DAT_EVENT event;
	DAT_RETURN status = DAT_SUCCESS;
	bool worked = false;

	while (adapter->faults && !(status = dat_evd_dequeue(adapter->faults, &event))) {
		handle_fault(adapter, &event);
		worked = true;
	}
	if (DAT_GET_TYPE(status) != DAT_INVALID_STATE)
		return worked;
	adapter_log(adapter, LOG_ERR,
		    "its faults go unreported from now on: raise "
		    "dapl.async_evd_qlen and restart");
	adapter->faults = DAT_HANDLE_NULL;
	recover_from_overflow(adapter, DAT_HANDLE_NULL);
	return true;
}

static bool poll_changes(struct adapter *adapter)
{
	struct dispatcher *dispatcher;
	DAT_EVENT event;
	bool worked = false;

	LIST_FOREACH(dispatcher, &adapter->dispatchers, entry) {
		while (!dat_evd_dequeue(dispatcher->changes, &event)) {
			peer_on_change(adapter, &event);
			worked = true;
		}
	}
	return worked;
}

static bool poll_requests(struct adapter *adapter)
{
	DAT_EVENT event;
	unsigned count = 0;

	for (; count < REQUESTS_PER_POLL && !dat_evd_dequeue(adapter->requests, &event); count++)
		peer_on_request(adapter, event.event_data.cr_arrival_event_data.cr_handle);
	if (count == REQUESTS_PER_POLL)
		doorbell_ring(&adapter->doorbell);
	return count;
}

static bool poll_deadlines(struct adapter *adapter)
{
	if (connections_deadline(adapter) == NEVER)
		return false;

	uint64_t now_ns = clock_now_ns();
	bool worked = false;
	for (struct connection *late;
	     (late = TAILQ_FIRST(&adapter->connecting)) && late->deadline_ns <= now_ns;) {
		adapter->counters.dapl_connect_timeouts += late->lane != NULL;
		peer_lose(late, "no answer within dapl.timeout");
		worked = true;
	}
	/* A connection's end gives back buffers that a sender may be waiting for. */
	uint64_t before = adapter->counters.dapl_connections;
	connections_expire(adapter, now_ns);
	return worked || adapter->counters.dapl_connections < before;
}

bool progress_poll(struct rail *rail, struct rail_receiver *receiver)
{
	struct adapter *adapter = adapter_of(rail);
	struct dispatcher *dispatcher;
	bool worked = false;

	if (adapter->is_sleeping) {
		adapter->is_sleeping = false;
		LIST_FOREACH(dispatcher, &adapter->dispatchers, entry)
			dispatcher_wake(dispatcher);
	}
	if (doorbell_take(&adapter->doorbell)) {
		worked |= poll_faults(adapter);
		worked |= poll_changes(adapter);
		worked |= poll_requests(adapter);
		connections_collect(adapter);
	}
	worked |= poll_rings(adapter, receiver);
	worked |= poll_completions(adapter, receiver);
	worked |= poll_deadlines(adapter);
	return worked;
}

bool progress_prepare_sleep(struct rail *rail)
{
	struct adapter *adapter = adapter_of(rail);
	struct dispatcher *dispatcher;

	adapter->is_sleeping = true;
	LIST_FOREACH(dispatcher, &adapter->dispatchers, entry)
		if (!dispatcher_prepare_sleep(dispatcher))
			return false;
	/* The rings need no last look: a writer that hears we have stopped polling sends a message
	 * after any write that we have not credited. */
	adapter->sleeps++;
	for (struct connection *connection; (connection = LIST_FIRST(&adapter->polled));) {
		connection_set_polling(connection, false);
		send_control_if_due(connection);
	}
	doorbell_set_deadline(&adapter->doorbell, connections_deadline(adapter));
	return !atomic_load(&adapter->doorbell.rung);
}
