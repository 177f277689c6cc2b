#include "daemon/drivers/dapl/adapter.h"

#include "daemon/config/config.h"
#include "daemon/drivers/dapl/dispatcher.h"
#include "daemon/drivers/dapl/peer.h"
#include "daemon/drivers/dapl/progress.h"
#include "daemon/drivers/dapl/send.h"
#include "daemon/drivers/dapl/status.h"

#include <dat2/udat_redirection.h>
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <syslog.h>
#include <utlist.h>

/* Requests come before we know how many peers there are, and the library does not survive their
 * overflow. This is both channels of 8192 peers at once; unused entries cost no memory. */
enum { REQUESTS_MIN = 16384 };
enum { QUALIFIER_FIRST = 1024, QUALIFIER_LAST = 4095 };

#define CLOSE_TIMEOUT_NS SEC(2)
#define MEMORY_RETRY_NS SEC(1)

/* The library aborts if a request comes while it frees a listener. So closing an adapter that peers
 * know leaves it here, still listening, for the next search to use again. */
static struct adapter *parked;

void adapter_lacks_memory(struct adapter *adapter, DAT_RETURN status)
{
	adapter->memory_retry_ns = clock_now_ns() + MEMORY_RETRY_NS;
	if (!adapter->counters.dapl_memory_errors++)
		adapter_log(adapter, LOG_WARNING, "cannot register memory: %s",
			    status_text(status));
}

bool adapter_may_register(const struct adapter *adapter)
{
	return clock_now_ns() >= adapter->memory_retry_ns;
}

static void flush(struct rail *rail)
{
	/* DAT posts one operation at a time, so nothing is ever held back. */
}

static void visit_counters(const struct rail *rail, struct counter_visitor *visitor)
{
	const struct adapter *adapter = adapter_of(rail);
	struct dapl_counters now = adapter->counters, *counters = &now;

	for (enum pool_kind kind = 0; kind < POOL_COUNT; kind++)
		now.dapl_buffers += adapter->pools[kind].count;
	DAPL_COUNTERS(COUNTER_VISIT)
}

static void close_rail(struct rail *rail)
{
	adapter_close(adapter_of(rail));
}

static const struct rail_ops ops = {
	.route_open = peer_open,
	.route_close = peer_close,
	.claim = send_claim,
	.send = send_packets,
	.flush = flush,
	.poll = progress_poll,
	.prepare_sleep = progress_prepare_sleep,
	.visit_counters = visit_counters,
	.close = close_rail,
};

/* The registry unloads a provider with its last adapter. The provider does not join its thread,
 * which may then still be running the unloaded code. */
static void keep_provider_loaded(const struct adapter *adapter)
{
	Dl_info provider;

	if (dladdr(DAT_HANDLE_TO_PROVIDER(adapter->faults)->ia_close_func, &provider))
		dlopen(provider.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

static struct adapter *unpark(const char *name)
{
	struct adapter *adapter = parked;

	while (adapter && strcmp(adapter->rail.name, name) != 0)
		adapter = adapter->next;
	if (adapter)
		LL_DELETE(parked, adapter);
	return adapter;
}

DAT_RETURN adapter_open(struct adapter **opened, struct driver_host *host, const char *name)
{
	struct adapter *adapter = *opened = unpark(name) ?: calloc(1, sizeof(*adapter));
	if (!adapter)
		return STATUS_NO_MEMORY;
	adapter->host = host;
	if (adapter->is_known)
		return DAT_SUCCESS;
	adapter->config = host->config->dapl;
	adapter->rail.ops = &ops;
	snprintf(adapter->rail.name, sizeof(adapter->rail.name), "%.*s", RAIL_NAME_MAX - 1, name);
	TAILQ_INIT(&adapter->connecting);
	TAILQ_INIT(&adapter->lingering);

	DAT_RETURN status =
		dat_ia_open((DAT_NAME_PTR)name, (DAT_COUNT)adapter->config.async_evd_qlen,
			    &adapter->faults, &adapter->zone.ia);
	if (status) {
		free(adapter);
		return status;
	}
	keep_provider_loaded(adapter);
	status = doorbell_open(&adapter->doorbell, adapter->zone.ia);
	if (!status)
		status = dat_ia_query(adapter->zone.ia, NULL, DAT_IA_FIELD_ALL, &adapter->limits, 0,
				      NULL);
	if (status) {
		adapter_close(adapter);
		return status;
	}
	/* The ucm and mcm providers dress a fabric address up as IPv6. */
	if (adapter->limits.ia_address_ptr->sa_family == AF_INET)
		ip_from_sockaddr(&adapter->rail.info.ip, adapter->limits.ia_address_ptr);
	adapter->rail.info.kind = RAIL_DAPL;
	adapter->rail.info.packet_max = (uint32_t)adapter->config.eager_limit;
	adapter->rail.wait_fd = adapter->doorbell.fd;
	return DAT_SUCCESS;
}

static const char *check_limits(const struct adapter *adapter)
{
	const struct dapl_config *config = &adapter->config;
	const DAT_IA_ATTR *limits = &adapter->limits;

	if (config->num_recvs + CONTROL_RECEIVES + SPARE_RECEIVES >
	    (uint64_t)limits->max_dto_per_ep)
		return "dapl.num_recvs is more than the adapter allows";
	if (config->max_request_dtos > (uint64_t)limits->max_dto_per_ep ||
	    dispatcher_share(config) > (uint64_t)limits->max_evd_qlen)
		return "dapl.max_request_dtos is more than the adapter allows";
	if (config->rdma_pipeline_frag_size > limits->max_rdma_size)
		return "dapl.rdma_pipeline_frag_size is more than the adapter allows";
	return NULL;
}

static DAT_RETURN prepare_memory(struct adapter *adapter)
{
	const struct dapl_config *config = &adapter->config;
	const size_t payloads[POOL_COUNT] = { [POOL_PRIORITY] = PRIORITY_PACKET_MAX,
					      [POOL_PACKET] = config->eager_limit,
					      [POOL_BURST] = config->rdma_pipeline_frag_size };

	adapter->private_copy = adapter->private_copy ?: malloc(config->rdma_pipeline_frag_size);
	if (!adapter->private_copy)
		return STATUS_NO_MEMORY;
	DAT_RETURN status =
		adapter->zone.pz ? DAT_SUCCESS : dat_pz_create(adapter->zone.ia, &adapter->zone.pz);
	for (enum pool_kind kind = 0; !status && kind < POOL_COUNT; kind++) {
		pool_init(&adapter->pools[kind], &adapter->zone, config,
			  sizeof(struct header) + payloads[kind]);
		status = pool_grow(&adapter->pools[kind]);
	}
	return status;
}

static DAT_RETURN prepare_requests(struct adapter *adapter)
{
	uint64_t length = MIN(MAX(adapter->config.conn_evd_qlen, REQUESTS_MIN),
			      (uint64_t)adapter->limits.max_evd_qlen);

	if (getrandom(&adapter->id, sizeof(adapter->id), 0) != sizeof(adapter->id))
		return DAT_CLASS_ERROR | DAT_INTERNAL_ERROR;
	return dat_evd_create(adapter->zone.ia, (DAT_COUNT)length, adapter->doorbell.cno,
			      DAT_EVD_CR_FLAG, &adapter->requests);
}

/* Not dat_psp_create_any(), which tries for ever on any error but a qualifier in use. */
static bool start_listening(struct adapter *adapter)
{
	DAT_CONN_QUAL qualifier = QUALIFIER_FIRST;
	DAT_RETURN status;

	while ((status = dat_psp_create(adapter->zone.ia, qualifier, adapter->requests,
					DAT_PSP_CONSUMER_FLAG, &adapter->listener)))
		if (DAT_GET_TYPE(status) != DAT_CONN_QUAL_IN_USE || ++qualifier > QUALIFIER_LAST)
			return false;

	const struct wire_address address = { htole64(adapter->id), htole64(qualifier) };
	memcpy(adapter->rail.info.address, &address, sizeof(address));
	adapter->rail.info.address_len = sizeof(address);
	return true;
}

const char *adapter_start(struct adapter *adapter)
{
	const char *excess = check_limits(adapter);
	if (excess)
		return excess;

	DAT_RETURN status = prepare_memory(adapter);
	if (!status)
		status = worker_start(&adapter->worker, &adapter->doorbell);
	if (!status && adapter->is_known)
		return NULL;
	if (!status)
		status = dat_evd_modify_cno(adapter->faults, adapter->doorbell.cno);
	if (!status)
		status = prepare_requests(adapter);
	if (status)
		return status_text(status);
	return start_listening(adapter) ? NULL : "it cannot listen at its address";
}

/* Returns whether they all ended in time. */
static bool end_connections(struct adapter *adapter)
{
	uint64_t deadline_ns = clock_now_ns() + CLOSE_TIMEOUT_NS;

	while (adapter->peers)
		peer_close(&adapter->peers->route);
	while (adapter->connections)
		connection_retire(adapter->connections);
	while (adapter->counters.dapl_connections) {
		if (clock_now_ns() > deadline_ns)
			return false;
		/* Nothing is delivered now, so there need be no receiver. */
		if (!progress_poll(&adapter->rail, NULL) && progress_prepare_sleep(&adapter->rail))
			poll(&(struct pollfd){ .fd = adapter->doorbell.fd, .events = POLLIN }, 1,
			     100);
	}
	return true;
}

void adapter_close(struct adapter *adapter)
{
	if (!end_connections(adapter)) {
		/* The worker is still inside the library, and may touch all of this. */
		adapter_log(adapter, LOG_WARNING, "left open: its connections are slow to close");
		return;
	}
	worker_stop(&adapter->worker);
	for (enum pool_kind kind = 0; kind < POOL_COUNT; kind++)
		pool_destroy(&adapter->pools[kind]);
	if (adapter->is_known) {
		LL_PREPEND(parked, adapter);
		return;
	}
	if (adapter->listener)
		dat_psp_free(adapter->listener);
	dat_ia_close(adapter->zone.ia, DAT_CLOSE_ABRUPT_FLAG);
	doorbell_close(&adapter->doorbell);
	free(adapter->private_copy);
	free(adapter);
}
