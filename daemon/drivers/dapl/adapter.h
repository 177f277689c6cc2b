/* The uDAPL driver makes a rail of each adapter. A peer gets one reliable connection per channel,
 * made when a packet first needs it, and a packet crosses it in one of three ways:
 *
 *   send and receive   one packet, into a buffer that the peer has posted and given credit for
 *   eager              one priority packet, written into a ring that the peer polls
 *   bulk               a burst of full packets in one RDMA write, then a message that says so
 *
 * A connection keeps its packets in order. One that breaks loses some, and the link resends them.
 *
 * This header is the state that the driver's files share. adapter.c opens and closes it, and
 * progress.c polls it. */
#pragma once

#include "daemon/drivers/dapl/counters.h"
#include "daemon/drivers/dapl/memory.h"
#include "daemon/drivers/dapl/worker.h"
#include "daemon/drivers/driver.h"

enum pool_kind { POOL_PRIORITY, POOL_PACKET, POOL_BURST, POOL_COUNT };

TAILQ_HEAD(connection_queue, connection);

struct adapter {
	struct rail rail;
	struct driver_host *host;
	struct dapl_config config;
	uint64_t id;
	struct adapter *next; /* while it is parked */

	struct zone zone;
	DAT_IA_ATTR limits;
	DAT_EVD_HANDLE faults, requests;
	DAT_PSP_HANDLE listener;
	LIST_HEAD(, dispatcher) dispatchers;
	struct doorbell doorbell;
	struct worker worker;
	bool is_sleeping; /* from prepare_sleep() to the next poll() */
	bool is_known;	  /* to a peer, which may send a request at any time */

	struct peer *peers;		  /* by id */
	struct connection *connections;	  /* by endpoint; none that is being taken down */
	struct connection *disconnecting; /* retired, with the end not yet reported */
	uint64_t attempts;
	struct connection_queue connecting, lingering; /* each in order of deadline */
	LIST_HEAD(, connection) polled;		       /* whose rings are being watched */
	uint64_t sleeps;

	struct pool pools[POOL_COUNT];
	uint64_t memory_retry_ns;
	struct {
		struct pool *pool;
		size_t packet_len;
	} loan;
	uint8_t *private_copy; /* of what a peer wrote, which it could change while it is read */

	struct dapl_counters counters;
};

/* Opens the registry's entry @name far enough to fill in rail.info.ip, which stays none if the
 * adapter has no IPv4 address. */
DAT_RETURN adapter_open(struct adapter **opened, struct driver_host *host, const char *name);
/* Makes it a working rail. Returns NULL, or the reason why not. */
const char *adapter_start(struct adapter *adapter);
void adapter_close(struct adapter *adapter);

/* Counts a failure to register memory, and logs the first. */
void adapter_lacks_memory(struct adapter *adapter, DAT_RETURN status);
/* False for a while after that. For memory that the driver can do without. */
bool adapter_may_register(const struct adapter *adapter);

#define adapter_log(adapter, priority, format, ...)                                                \
	(adapter)->host->log(priority, "dapl %s: " format, (adapter)->rail.name, ##__VA_ARGS__)

static inline struct adapter *adapter_of(const struct rail *rail)
{
	return (struct adapter *)rail;
}
