#include "daemon/feeds/feeds.h"

#include "daemon/feeds/lease.h"
#include "daemon/feeds/members.h"
#include "daemon/feeds/mirror.h"
#include "daemon/feeds/publisher.h"
#include "daemon/feeds/remote.h"
#include "daemon/feeds/replica.h"
#include "daemon/feeds/review.h"
#include "daemon/feeds/subscriber.h"
#include "daemon/feeds/wire.h"
#include "daemon/net/net.h"

#include <errno.h>

enum { REVIEWS_PER_TURN = 64, FEEDS_PER_STEP = 64 };
/* In a step, so many count as one more feed. */
enum { SUBSCRIBERS_PER_FEED = 32 };

struct feeds {
	struct feed_table table;
	struct members members;
	struct remotes remotes;
	struct feed_hooks hooks;
	struct stream_host data_host, lease_host;
};

static void on_slot_event(struct feed_hooks *hooks, struct endpoint *endpoint, uint32_t slot)
{
	members_take_event(&CONTAINER_OF(hooks, struct feeds, hooks)->members, endpoint, slot);
}

static void on_exited(struct feed_hooks *hooks, struct endpoint *endpoint, int error)
{
	members_lose_endpoint(&CONTAINER_OF(hooks, struct feeds, hooks)->members, endpoint, error);
}

static void on_lease(struct stream_host *host, struct in_stream *stream, const struct ip *from,
		     uint64_t node_id, const struct stream_offer *offer)
{
	remotes_take_offer(&CONTAINER_OF(host, struct feeds, lease_host)->remotes, stream, from,
			   node_id, offer);
}

/* The longest-standing subscriber whose quota allows it pays for a mirror's next log. */
static void on_data(struct stream_host *host, struct in_stream *stream, const struct ip *from,
		    uint64_t node_id, const struct stream_offer *offer)
{
	struct feed *feed = feed_find_mirror(&CONTAINER_OF(host, struct feeds, data_host)->table,
					     offer->to_incarnation);
	struct subscriber *payer = feed ? TAILQ_FIRST(&feed->subscribers) : NULL;

	while (payer && permit_error(&payer->record->permit))
		payer = TAILQ_NEXT(payer, in_feed);
	if (!payer) {
		in_stream_refuse(stream, ECONNREFUSED);
		return;
	}

	int r = mirror_take_offer(feed, stream, node_id, offer,
				  endpoint_record(payer->link.endpoint)->uid);
	if (r == -EDQUOT || r == -ENFILE || r == -ENOMEM) {
		permit_revoke(&payer->record->permit, feed, -r);
		feed_mark(feed, WORK_MEMBERS);
	}
}

struct feeds *feeds_new(const struct runtime *runtime, struct endpoints *endpoints,
			struct stream_host *host)
{
	struct feeds *feeds = calloc(1, sizeof(*feeds));

	if (!feeds)
		return NULL;
	feed_table_init(&feeds->table, runtime);
	feeds->members.table = feeds->remotes.table = &feeds->table;
	feeds->hooks = (struct feed_hooks){ on_slot_event, on_exited };
	endpoints_set_feed_hooks(endpoints, &feeds->hooks);

	feeds->data_host.in_offered = on_data;
	replicas_fill_host(&feeds->data_host);
	mirrors_fill_host(&feeds->data_host);
	host->feeds = &feeds->data_host;

	feeds->lease_host.in_offered = on_lease;
	leases_fill_host(&feeds->lease_host);
	remotes_fill_host(&feeds->lease_host);
	host->leases = &feeds->lease_host;
	return feeds;
}

void feeds_free(struct feeds *feeds)
{
	if (!feeds)
		return;

	struct feed_table *table = &feeds->table;
	members_forget(&feeds->members);
	remotes_forget(&feeds->remotes);
	leases_forget(table);
	replicas_forget_closing(table);
	while (table->by_name) {
		replicas_forget(table->by_name);
		mirror_forget(table->by_name);
		feed_free(table->by_name, false);
	}
	free(feeds);
}

static int restore_log(void *context, struct restore *restore, void *stored, void **object)
{
	struct feeds *feeds = context;
	struct log_record *record = stored;
	struct feed *feed = feed_get(&feeds->table, &record->name);
	struct log_file *file;
	int r = feed ? log_file_restore(&file, feeds->table.runtime, restore, record) : -ENOMEM;

	if (!r)
		feed_add_log(feed, file);
	return r;
}

static int restore_subscriber(void *context, struct restore *restore, void *record, void **object)
{
	return members_restore_subscriber(&((struct feeds *)context)->members, restore, record);
}

static int restore_remote(void *context, struct restore *restore, void *record, void **object)
{
	return remotes_restore(&((struct feeds *)context)->remotes, record);
}

static int restore_replica(void *context, struct restore *restore, void *stored, void **object)
{
	struct replica_record *record = stored;
	struct feed *feed = feed_get(&((struct feeds *)context)->table, &record->name);

	return feed && replica_adopt(feed, record) ? 0 : -ENOMEM;
}

int feeds_restore(struct feeds *feeds, struct restore *restore)
{
	int r = restore_table(restore, TABLE_LOGS, restore_log, feeds);

	for (struct feed *feed = feeds->table.by_name; feed && !r; feed = feed->hh_name.next)
		if (!feed_is_mirror(feed) && feed_open_log(feed))
			r = members_restore_publisher(&feeds->members, restore, feed);
	if (!r)
		r = restore_table(restore, TABLE_SUBSCRIBERS, restore_subscriber, feeds);
	if (!r)
		r = restore_table(restore, TABLE_REMOTES, restore_remote, feeds);
	return r ?: restore_table(restore, TABLE_REPLICAS, restore_replica, feeds);
}

void feeds_start(struct feeds *feeds, struct net *net)
{
	feeds->members.net = net;
	feeds->table.mesh = net_mesh(net);
	leases_resume(&feeds->table);
	remotes_dial(&feeds->remotes);
}

bool feeds_poll(struct feeds *feeds)
{
	struct feed_table *table = &feeds->table;
	struct feed *feed;
	int reviews = 0;

	TAILQ_FOREACH(feed, &table->polled, in_polled)
		if (publisher_poll(feed->publisher))
			feed_mark(feed, WORK_DELIVERY);

	/* One that is marked again in its review waits for the next turn. */
	const struct feed *again = NULL;
	for (; reviews < REVIEWS_PER_TURN && (feed = TAILQ_FIRST(&table->due)) != again;
	     reviews++) {
		DELIST(&table->due, feed, in_due);
		if (feed_review(feed) && !again && LISTED(feed, in_due))
			again = feed;
	}
	return reviews;
}

bool feeds_cool(struct feeds *feeds, bool everyone)
{
	struct feed_table *table = &feeds->table;

	for (struct feed *feed = TAILQ_FIRST(&table->polled), *next; feed; feed = next) {
		next = TAILQ_NEXT(feed, in_polled);
		if (publisher_cool(feed->publisher, everyone))
			DELIST(&table->polled, feed, in_polled);
	}
	return TAILQ_EMPTY(&table->polled) && TAILQ_EMPTY(&table->due);
}

/* Newest first, so that feeds which are made meanwhile cannot keep the walk from ending. */
void feeds_walk_begin(struct feeds *feeds)
{
	const UT_hash_table *hash = feeds->table.by_name ? feeds->table.by_name->hh_name.tbl : NULL;

	feeds->table.cursor = hash ? ELMT_FROM_HH(hash, hash->tail) : NULL;
}

bool feeds_walk_step(struct feeds *feeds, uid_t uid,
		     void (*visit)(void *context, const struct feed_view *view), void *context)
{
	struct feed **cursor = &feeds->table.cursor;
	struct feed_view view;

	for (uint32_t i = 0; i < FEEDS_PER_STEP && *cursor;
	     i++, *cursor = (*cursor)->hh_name.prev) {
		i += (*cursor)->subscriber_count / SUBSCRIBERS_PER_FEED;
		if (feed_describe(*cursor, uid, &view))
			visit(context, &view);
	}
	return *cursor;
}

void feeds_visit_counters(const struct feeds *feeds, struct counter_visitor *visitor)
{
	feed_table_visit_counters(&feeds->table, visitor);
}
