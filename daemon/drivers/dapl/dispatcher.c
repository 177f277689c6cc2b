#include "daemon/drivers/dapl/dispatcher.h"

#include "daemon/drivers/dapl/connection.h"
#include "daemon/drivers/dapl/peer.h"
#include "daemon/drivers/dapl/status.h"

/* Established, then broken, and a disconnect from each end. */
enum { CHANGES_PER_CONNECTION = 4 };

uint64_t dispatcher_share(const struct dapl_config *config)
{
	return config->num_recvs + CONTROL_RECEIVES + SPARE_RECEIVES + config->max_request_dtos;
}

static DAT_RETURN create_queues(struct adapter *adapter, struct dispatcher *dispatcher)
{
	const struct dapl_config *config = &adapter->config;
	uint64_t longest = adapter->limits.max_evd_qlen, share = dispatcher_share(config);
	uint64_t wanted = MAX((uint64_t)CHANNEL_COUNT * HASH_COUNT(adapter->peers),
			      adapter->counters.dapl_connections);

	dispatcher->length = MIN(MAX(wanted * share, config->dto_evd_qlen), longest);
	dispatcher->capacity = dispatcher->length / share;
	uint64_t changes =
		MAX(dispatcher->capacity * CHANGES_PER_CONNECTION, config->conn_evd_qlen);

	DAT_RETURN status = dat_evd_create(adapter->zone.ia, (DAT_COUNT)MIN(changes, longest),
					   adapter->doorbell.cno, DAT_EVD_CONNECTION_FLAG,
					   &dispatcher->changes);
	if (status)
		return status;
	status = dat_evd_create(adapter->zone.ia, (DAT_COUNT)dispatcher->length,
				adapter->doorbell.cno, DAT_EVD_DTO_FLAG, &dispatcher->completions);
	if (status)
		dat_evd_free(dispatcher->changes);
	return status;
}

DAT_RETURN dispatcher_join(struct adapter *adapter, struct dispatcher **joined)
{
	struct dispatcher *dispatcher;

	LIST_FOREACH(dispatcher, &adapter->dispatchers, entry)
		if (dispatcher->members < dispatcher->capacity && !dispatcher->overflowed)
			break;
	if (!dispatcher) {
		dispatcher = calloc(1, sizeof(*dispatcher));
		DAT_RETURN status =
			dispatcher ? create_queues(adapter, dispatcher) : STATUS_NO_MEMORY;
		if (status) {
			free(dispatcher);
			return status;
		}
		dispatcher_wake(dispatcher);
		LIST_INSERT_HEAD(&adapter->dispatchers, dispatcher, entry);
		adapter->counters.dapl_dispatcher_entries += dispatcher->length;
	}
	dispatcher->members++;
	*joined = dispatcher;
	return DAT_SUCCESS;
}

void dispatcher_leave(struct adapter *adapter, struct dispatcher *dispatcher)
{
	if (--dispatcher->members)
		return;
	LIST_REMOVE(dispatcher, entry);
	adapter->counters.dapl_dispatcher_entries -= dispatcher->length;
	/* This fails if the cma provider lost a queue pair by accepting a withdrawn request. */
	dat_evd_free(dispatcher->completions);
	dat_evd_free(dispatcher->changes);
	free(dispatcher);
}

bool dispatcher_next_completion(struct dispatcher *dispatcher, DAT_EVENT *event)
{
	if (dispatcher->holds_early) {
		dispatcher->holds_early = false;
		*event = dispatcher->early;
		return true;
	}
	dispatcher->drained = dat_evd_dequeue(dispatcher->completions, event) != DAT_SUCCESS;
	return !dispatcher->drained;
}

bool dispatcher_prepare_sleep(struct dispatcher *dispatcher)
{
	/* This arms the queue for later completions only, and DAT cannot peek. */
	dat_evd_enable(dispatcher->completions);
	dispatcher->holds_early = dispatcher_next_completion(dispatcher, &dispatcher->early);
	return !dispatcher->holds_early;
}

void dispatcher_wake(struct dispatcher *dispatcher)
{
	dat_evd_disable(dispatcher->completions);
}
