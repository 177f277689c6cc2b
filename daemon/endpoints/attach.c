#include "daemon/endpoints/attach.h"

#include "daemon/base/random.h"
#include "daemon/base/util.h"
#include "daemon/config/config.h"
#include "daemon/endpoints/access.h"
#include "daemon/endpoints/ports.h"

#include <errno.h>

/* Gives the size at which the endpoint's send pool is to start. */
static int check_quotas(const struct runtime *runtime, uid_t uid, uint64_t *first_grant)
{
	struct user *user = user_hold(runtime->quotas, uid);

	if (!user)
		return -ENOMEM;
	quotas_refresh(runtime->quotas);
	*first_grant = round_up_to(runtime->config->shm.pool_initial, BLOCK_BYTES);
	if (quota_is_tight(user, RESOURCE_SEND_BYTES) ||
	    quota_spare(user, RESOURCE_SEND_BYTES) < *first_grant)
		*first_grant = POOL_TIGHT_BYTES;

	int r = quota_check(user, RESOURCE_ENDPOINTS, 1)
			?: quota_check(user, RESOURCE_SEND_BYTES, *first_grant);
	if (r == -EDQUOT)
		send_pools_give_back(user);
	user_drop(user);
	return r;
}

static int claim_port(const struct runtime *runtime, uid_t uid, uint32_t wanted)
{
	if (wanted > UINT16_MAX)
		return -EINVAL;

	/* A program that has just ended has given its port up, though the loop has yet to hear. */
	struct endpoint *holder = ports_holder(runtime->ports, (uint16_t)wanted);
	if (holder && endpoint_has_hung_up(holder))
		endpoint_exit(holder);
	return ports_choose(runtime->ports, runtime->config, uid, (uint16_t)wanted);
}

/* On failure @socket is still the caller's, and nothing is left in the store. */
static int create(struct endpoints *all, struct ledger *ledger, struct endpoint_record *record,
		  int socket)
{
	AUTO_CLOSE int fd = shared_file_create("xport-segment", segment_size(record));

	if (fd < 0)
		return fd == -EMFILE || fd == -ENFILE ? -ENFILE : -ENOMEM;

	int r = ledger_put_fd(ledger, record, SEGMENT_PREFIX, fd)
			?: ledger_put_fd(ledger, record, CLIENT_PREFIX, socket);
	struct endpoint *endpoint = r ? NULL : endpoint_open(all, record, fd, socket);
	if (!endpoint) {
		ledger_drop_fd(ledger, record, SEGMENT_PREFIX);
		ledger_drop_fd(ledger, record, CLIENT_PREFIX);
		return r == -EAGAIN ? r : r ? -ENFILE : -ENOMEM;
	}
	take_fd(&fd);
	store_release(&record->state, ENDPOINT_ATTACHING);
	endpoints_counters(all)->attaches++;
	endpoint_announce(endpoint);
	return 0;
}

int attach_endpoint(struct endpoints *all, const struct runtime *runtime, int socket,
		    const struct ucred *peer, const Control__Attach *request)
{
	uint64_t first_grant = 0;
	int port = claim_port(runtime, peer->uid, request->port);
	int r = port < 0 ? port : check_quotas(runtime, peer->uid, &first_grant);
	if (r < 0)
		return r;

	struct endpoint_record *record = ledger_add(runtime->ledger, TABLE_ENDPOINTS);
	if (!record)
		return -ENOMEM;
	record->uid = peer->uid;
	record->pid = peer->pid;
	record->port = (uint16_t)port;
	record->incarnation = random_id();
	record->connect_timeout_ms = request->connect_timeout_ms;
	record->message_max = MIN(request->message_max, MESSAGE_MAX);
	record->arena_size = round_up_to(runtime->config->shm.pool_max, PAGE_BYTES_MAX);
	record->send_granted = first_grant;
	r = access_list_read(&record->allowed, request)
 ?: credentials_read(&record->credentials, socket, peer)
 ?: create(all, runtime->ledger, record, socket);
	if (r < 0)
		ledger_remove(runtime->ledger, record);
	return r;
}
