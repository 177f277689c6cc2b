#include "daemon/clients/restore.h"

#include "daemon/base/log.h"
#include "daemon/clients/box_grant.h"
#include "daemon/clients/client.h"
#include "daemon/clients/inbound.h"
#include "daemon/clients/out_slots.h"
#include "daemon/clients/outbound.h"
#include "daemon/net/net.h"
#include "daemon/state/store.h"

#define LEDGER_NAME "ledger"

struct flow_entry {
	uint64_t flow_id;
	struct outbound *outbound;
};

struct estate {
	struct clients *clients;
	struct stored_fd *fds; /* by name; -1 once taken */
	size_t fd_count;
	struct client **by_index;
	struct flow_entry *flows; /* by id */
	size_t flow_count;
};

static int by_name(const void *a, const void *b)
{
	return strcmp(a, b);
}

static int by_flow_id(const void *a, const void *b)
{
	const struct flow_entry *left = a, *right = b;

	return (left->flow_id > right->flow_id) - (left->flow_id < right->flow_id);
}

/* Points at -1 if it is not there. */
static int *find_fd(const struct estate *estate, const char *name)
{
	static int none = -1;
	struct stored_fd *found =
		bsearch(name, estate->fds, estate->fd_count, sizeof(*found), by_name);

	return found ? &found->fd : &none;
}

static int open_ledger(const struct estate *estate)
{
	struct clients *clients = estate->clients;
	int stored = take_fd(find_fd(estate, LEDGER_NAME));

	if (stored >= 0) {
		int r = ledger_open(&clients->ledger, stored);
		if (r != -EPROTO)
			return r;
		log_warning("the stored state is of another version: endpoints must attach again");
		store_drop(clients->store, LEDGER_NAME);
	}

	int r = ledger_open(&clients->ledger, -1);
	return r < 0 ? r : store_put(clients->store, LEDGER_NAME, clients->ledger.fd);
}

static int restore_client(struct estate *estate, uint32_t index, void *record)
{
	int *segment = find_fd(estate, stored_name(SEGMENT_PREFIX, index).text);
	int *socket = find_fd(estate, stored_name(CLIENT_PREFIX, index).text);

	if (*segment < 0)
		return -ENOENT;
	estate->by_index[index] = client_adopt(estate->clients, record, *segment, *socket);
	if (!estate->by_index[index])
		return -ENOMEM;
	*segment = *socket = -1;
	estate->clients->counters.endpoints_restored++;
	return 0;
}

static struct client *find_client(const struct estate *estate, uint32_t index, uint64_t incarnation)
{
	struct client *client = estate->by_index[index];

	return client && client->record->incarnation == incarnation ? client : NULL;
}

static int restore_outbound(struct estate *estate, uint32_t index, void *stored)
{
	struct outbound_record *record = stored;
	struct client *client = find_client(estate, record->client, record->sender);

	if (!client || !outbound_is_wanted(client, record))
		return -ENOENT;

	struct outbound *outbound = outbound_adopt(client, record);
	if (!outbound)
		return -ENOMEM;
	estate->flows[estate->flow_count++] = (struct flow_entry){ record->flow_id, outbound };
	return 0;
}

static int restore_inbound(struct estate *estate, uint32_t index, void *stored)
{
	struct inbound_record *record = stored;
	bool is_tombstone = load_relaxed(&record->state) == INBOUND_TOMBSTONE;
	struct client *client =
		is_tombstone ? NULL : find_client(estate, record->client, record->receiver);

	if (!client && !is_tombstone)
		return -ENOENT;

	struct inbound *inbound = inbound_adopt(estate->clients, client, record);
	if (!inbound)
		return -ENOMEM;
	if (client)
		inbound_show(inbound);
	if (load_relaxed(&record->state) != INBOUND_FINISHED)
		inbound_await_sender(inbound);
	return 0;
}

static int restore_box(struct estate *estate, uint32_t index, void *stored)
{
	struct box_record *record = stored;
	struct clients *clients = estate->clients;
	int *fd = find_fd(estate, stored_name(BOX_PREFIX, index).text);
	const struct flow_entry *sender =
		bsearch(&(struct flow_entry){ record->flow_id }, estate->flows, estate->flow_count,
			sizeof(*sender), by_flow_id);
	struct inbound *inbound = inbound_find_local(clients, record->flow_id);

	if (*fd < 0 || (!sender && !inbound))
		return -ENOENT;
	if (!box_adopt(clients, record, *fd, sender ? sender->outbound : NULL, inbound))
		return -ENOMEM;
	*fd = -1;
	return 0;
}

/* A record that is stale is removed. Running out of memory leaves all for another try. */
static int restore_table(struct estate *estate, enum ledger_table table,
			 int (*restore_one)(struct estate *estate, uint32_t index, void *record))
{
	struct ledger *ledger = &estate->clients->ledger;

	for (uint32_t index = 0; index < ledger_count(ledger, table); index++) {
		void *record = ledger_get(ledger, table, index);
		int r = record ? restore_one(estate, index, record) : 0;

		if (r == -ENOENT)
			ledger_remove(ledger, table, record);
		else if (r < 0)
			return r;
	}
	return 0;
}

static int restore_tables(struct estate *estate)
{
	const struct ledger *ledger = &estate->clients->ledger;

	estate->by_index = calloc(ledger_count(ledger, TABLE_CLIENTS) + 1, sizeof(struct client *));
	estate->flows = calloc(ledger_count(ledger, TABLE_OUTBOUNDS) + 1, sizeof(*estate->flows));
	if (!estate->by_index || !estate->flows ||
	    restore_table(estate, TABLE_CLIENTS, restore_client) < 0 ||
	    restore_table(estate, TABLE_OUTBOUNDS, restore_outbound) < 0 ||
	    restore_table(estate, TABLE_INBOUNDS, restore_inbound) < 0)
		return -ENOMEM;
	qsort(estate->flows, estate->flow_count, sizeof(*estate->flows), by_flow_id);
	return restore_table(estate, TABLE_BOXES, restore_box);
}

int restore(struct clients *clients, const struct store_contents *contents)
{
	struct estate estate = { .clients = clients, .fd_count = contents->count };

	estate.fds = calloc(contents->count + 1, sizeof(*estate.fds));
	if (!estate.fds)
		return -ENOMEM;
	for (size_t i = 0; i < contents->count; i++)
		estate.fds[i] = contents->fds[i];
	qsort(estate.fds, estate.fd_count, sizeof(*estate.fds), by_name);

	int r = open_ledger(&estate);
	if (!r)
		r = restore_tables(&estate);
	for (size_t i = 0; i < estate.fd_count; i++) {
		if (!r && estate.fds[i].fd >= 0)
			store_drop(clients->store, estate.fds[i].name);
		close_if_valid(&estate.fds[i].fd);
	}
	free(estate.fds);
	free(estate.by_index);
	free(estate.flows);
	return r;
}

void restore_resume(struct clients *clients)
{
	struct mesh *mesh = net_mesh(clients->net);
	const struct inbound *inbound;
	struct outbound *outbound;
	struct client *client;

	/* The last daemon may have left flows hot, whose senders do not fence. */
	TAILQ_FOREACH(client, &clients->all, in_all) {
		TAILQ_FOREACH(outbound, &client->outbounds, in_client)
			outbound->hot = barriers_work();
		client_resume(client);
	}
	TAILQ_FOREACH(inbound, &clients->detached, in_detached)
		if (mesh && !ip_is_none(&inbound->record->from))
			mesh_dial(mesh, &inbound->record->from);
	if (!TAILQ_EMPTY(&clients->all))
		log_info("took over %lu endpoints",
			 (unsigned long)clients->counters.endpoints_restored);
}
