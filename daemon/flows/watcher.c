#include "daemon/flows/watcher.h"

#include <errno.h>

#define RETRY_MIN_NS MSEC(1)
#define RETRY_MAX_NS MSEC(500)

struct watcher {
	enum in_flow_kind kind;
	struct watched *watched;
	const struct stream_ops *ops;
	struct in_stream *stream;
	struct node_port from;
	struct watcher_record *record;
	struct user *user;
	LIST_ENTRY(watcher) in_watched;
};

static void forget(struct watcher *watcher)
{
	watcher->watched->all->counters->watches--;
	quota_charge(watcher->user, RESOURCE_WATCHES, -1);
	user_drop(watcher->user);
	LIST_REMOVE(watcher, in_watched);
	free(watcher);
}

void watcher_free(struct watcher *watcher)
{
	ledger_remove(watcher->watched->all->runtime->ledger, watcher->record);
	forget(watcher);
}

void watchers_dial(const struct watchers *all, struct mesh *mesh)
{
	struct ledger *ledger = all->runtime->ledger;

	for (uint32_t i = 0; i < ledger_count(ledger, TABLE_WATCHERS); i++) {
		struct watcher_record *record = ledger_get(ledger, TABLE_WATCHERS, i);

		if (record && mesh && !ip_is_none(&record->from))
			mesh_dial(mesh, &record->from);
		if (record)
			ledger_remove(ledger, record);
	}
}

static int compare_node_ports(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct node_port));
}

/* A watcher must read the endpoint's last messages before it hears of the end. Its library sees to
 * that for each flow that it knows of, so the verdict waits only until those have been accepted. */
void watched_report(struct watched *watched)
{
	const struct sender *sender = watched->sender;
	struct stream_verdict verdict = { .error = endpoint_has_closed(sender->flows.endpoint)
							   ? 0
							   : ECONNRESET };

	watched->has_gone = true;
	/* A slot that is yet to be seen may lead to any watcher. Each scan ends with a call. */
	if (LIST_EMPTY(&watched->watchers) ||
	    channel_is_scanning(endpoint_channel(sender->flows.endpoint)))
		return;

	size_t count;
	struct node_port *unaccepted = sender_list_unaccepted(sender, &count);

	if (unaccepted)
		qsort(unaccepted, count, sizeof(*unaccepted), compare_node_ports);
	for (struct watcher *at = LIST_FIRST(&watched->watchers), *next; at && unaccepted;
	     at = next) {
		next = LIST_NEXT(at, in_watched);
		if (bsearch(&at->from, unaccepted, count, sizeof(*unaccepted), compare_node_ports))
			continue;
		at->ops->end(at->stream, &verdict, NULL);
		watcher_free(at);
	}
	free(unaccepted);
	if (LIST_EMPTY(&watched->watchers))
		return;
	watched->retry_ns = MIN(MAX(2 * watched->retry_ns, RETRY_MIN_NS), RETRY_MAX_NS);
	timer_start(&watched->retry, watched->retry_ns);
}

static void on_retry(evutil_socket_t unused, short what, void *watched)
{
	watched_report(watched);
}

bool watcher_accept(struct watched *watched, const struct stream_ops *ops, struct in_stream *stream,
		    const struct ip *from, const struct stream_offer *terms)
{
	struct stream_accept accept = {
		.incarnation = watched->incarnation,
		.uid = endpoint_record(watched->sender->flows.endpoint)->uid
	};
	struct user *user = user_hold(watched->all->runtime->quotas, terms->sender.uid);
	struct watcher *watcher =
		user && !quota_check(user, RESOURCE_WATCHES, 1) ? malloc(sizeof(*watcher)) : NULL;
	struct watcher_record *record =
		watcher ? ledger_add(watched->all->runtime->ledger, TABLE_WATCHERS) : NULL;

	if (!record) {
		free(watcher);
		user_drop(user);
		return false;
	}
	quota_charge(user, RESOURCE_WATCHES, 1);
	record->from = *from;
	store_release(&record->state, WATCHER_LIVE);
	*watcher = (struct watcher){
		IN_FLOW_WATCHER, watched, ops, stream, { *from, terms->from_port }, record, user
	};
	LIST_INSERT_HEAD(&watched->watchers, watcher, in_watched);
	watched->all->counters->watches++;
	ops->accept(stream, &accept, watcher);
	if (watched->has_gone)
		watched_report(watched);
	return true;
}

struct watched *watched_find(const struct watchers *all, uint64_t incarnation)
{
	struct watched *watched;

	HASH_FIND(hh, all->by_incarnation, &incarnation, sizeof(incarnation), watched);
	return watched;
}

int watched_init(struct watched *watched, struct watchers *all, const struct sender *sender)
{
	*watched = (struct watched){ all, sender,
				     endpoint_record(sender->flows.endpoint)->incarnation };
	evtimer_assign(&watched->retry, all->runtime->events, on_retry, watched);
	HASH_ADD(hh, all->by_incarnation, incarnation, sizeof(watched->incarnation), watched);
	return watched->hh.tbl ? 0 : -ENOMEM;
}

void watched_destroy(struct watched *watched)
{
	while (!LIST_EMPTY(&watched->watchers))
		forget(LIST_FIRST(&watched->watchers));
	evtimer_del(&watched->retry);
	HASH_DEL(watched->all->by_incarnation, watched);
}
