/* One channel of a device: a datagram endpoint with its own completion queues and buffers.
 *
 * usnic never refuses a post, and overwrites its ring instead. So a send credit is a free slot
 * here, which only that slot's completion gives back, and no queue is ever asked to hold more
 * than its depth. */
#pragma once

#include "daemon/drivers/fabric/addresses.h"
#include "daemon/drivers/fabric/counters.h"

struct endpoint;

/* What it points to outlives the endpoint. */
struct endpoint_plan {
	const struct provider *provider;
	struct fid_domain *domain;
	struct fi_info *info;
	struct addresses *addresses;
	struct rail *rail; /* packet_max is set */
	struct fabric_counters *counters;
	enum channel channel;
	struct queue_depths depths;
};

/* Returns 0, or a negative libfabric error and in @step what it was doing. */
int endpoint_open(struct endpoint **endpoint, const struct endpoint_plan *plan, const char **step);
/* Takes NULL. */
void endpoint_close(struct endpoint *endpoint);

/* fi_getname(). */
int endpoint_name(const struct endpoint *endpoint, void *name, size_t *len);
/* Readable when a packet has come after endpoint_prepare_sleep(); -1 if the device offers none. */
int endpoint_wait_fd(const struct endpoint *endpoint);
/* The error that put it out of order for good, or 0. */
int endpoint_fault(const struct endpoint *endpoint);

/* These do for one channel what daemon/base/rail.h describes. @to must be ready. */
bool endpoint_claim(struct endpoint *endpoint, size_t packet_len, struct burst *burst);
void endpoint_send(struct endpoint *endpoint, struct destination *to, unsigned count,
		   size_t last_len);
void endpoint_flush(struct endpoint *endpoint);
bool endpoint_poll(struct endpoint *endpoint, struct rail_receiver *receiver);
bool endpoint_prepare_sleep(struct endpoint *endpoint, struct fid_fabric *fabric);
