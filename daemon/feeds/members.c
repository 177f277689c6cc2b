#include "daemon/feeds/members.h"

#include "daemon/base/random.h"
#include "daemon/feeds/lease.h"
#include "daemon/feeds/publisher.h"
#include "daemon/feeds/subscriber.h"
#include "daemon/memory/quota.h"
#include "daemon/net/net.h"
#include "shm/slot_table.h"

#include <errno.h>

struct member_slots {
	struct endpoint *endpoint;
	struct slot_table links;
	uint32_t seen; /* the client uses its slots from 0 up */
	UT_hash_handle hh;
};

static struct publisher *publisher_of(struct slot_link *link)
{
	return CONTAINER_OF(link, struct publisher, link);
}

static struct subscriber *subscriber_of(struct slot_link *link)
{
	return CONTAINER_OF(link, struct subscriber, link);
}

static struct member_slots *find_slots(const struct members *all, const struct endpoint *endpoint)
{
	struct member_slots *slots;

	HASH_FIND_PTR(all->by_endpoint, &endpoint, slots);
	return slots;
}

/* With room for @index. NULL: no memory. */
static struct member_slots *get_slots(struct members *all, struct endpoint *endpoint,
				      uint32_t index)
{
	struct member_slots *slots = find_slots(all, endpoint);

	if (!slots && (slots = calloc(1, sizeof(*slots)))) {
		slots->endpoint = endpoint;
		HASH_ADD_PTR(all->by_endpoint, endpoint, slots);
		if (!slots->hh.tbl) {
			free(slots);
			return NULL;
		}
	}
	if (!slots ||
	    (index >= slots->links.capacity && slot_table_put(&slots->links, index, NULL)))
		return NULL;
	slots->seen = MAX(slots->seen, index + 1);
	return slots;
}

static void free_slots(struct members *all, struct member_slots *slots)
{
	HASH_DEL(all->by_endpoint, slots);
	slot_table_clear(&slots->links);
	free(slots);
}

/* A publisher's log ends before its slot is freed, and a subscriber's record goes after. Either
 * way, the next daemon finds nothing that it could take for a new request. */
static void end(struct member_slots *slots, struct slot_link *link, int error)
{
	struct slot_link copy = *link;

	slots->links.entries[link->index] = NULL;
	if (link->publishes) {
		feed_end_log(publisher_of(link)->feed, error);
		publisher_forget(publisher_of(link));
		slot_link_free(&copy);
	} else {
		slot_link_free(link);
		subscriber_leave(subscriber_of(link));
	}
}

static int begin_publisher(struct members *all, struct member_slots *slots,
			   const struct slot_link *link, const struct feed_request *request)
{
	struct feed_name name = { .port = endpoint_record(link->endpoint)->port,
				  .topic = request->topic };

	if (!log_size_is_valid(request->log_bytes) || request->max_lag_ms < -1)
		return EINVAL;

	struct feed *feed = feed_get(all->table, &name);
	if (!feed)
		return ENOMEM;
	/* A scan may come to a topic's new slot before its old one. */
	if (feed->publisher && feed->publisher->link.endpoint == link->endpoint &&
	    load_acquire(&feed->publisher->link.slot->closing))
		end(slots, &feed->publisher->link, 0);
	if (feed->publisher)
		return EADDRINUSE;
	if (!publisher_open(feed, link, request->log_bytes, request->max_lag_ms))
		return ENOMEM;
	slots->links.entries[link->index] = &feed->publisher->link;
	return 0;
}

/* A mirror cannot be filled backwards, and one that starts at the oldest message may be overtaken.
 * So those who start there have a mirror of their own. */
static struct feed *feed_to_join(struct members *all, const struct feed_request *request)
{
	struct feed_name name = { .port = request->port, .topic = request->topic };

	memcpy(name.node.bytes, request->node, sizeof(name.node.bytes));
	if (ip_is_none(&name.node) || net_is_local(all->net, &name.node)) {
		name.node = (struct ip){ 0 };
		return feed_get(all->table, &name);
	}
	name.has_history = request->wants_oldest != 0;
	name.mirror = random_id();
	return feed_get(all->table, &name);
}

static int begin_subscriber(struct members *all, struct member_slots *slots,
			    const struct slot_link *link, const struct feed_request *request)
{
	struct feed *feed = feed_to_join(all, request);
	struct subscriber *subscriber = feed ? subscriber_open(feed, link, request) : NULL;

	if (!subscriber)
		return ENOMEM;
	slots->links.entries[link->index] = &subscriber->link;
	return 0;
}

/* Returns a positive errno. */
static int begin(struct members *all, struct member_slots *slots, const struct slot_link *link)
{
	struct feed_request request = link->slot->request;
	struct user *user = endpoint_user(link->endpoint);

	fence_compiler(); /* or the request might be read again from the client's memory */

	enum resource resource = request.log_bytes ? RESOURCE_OUT_FLOWS : RESOURCE_IN_FLOWS;
	if (!request.topic)
		return EINVAL;
	if (!quota_spare(user, resource))
		return -quota_refuse(user, resource);
	return (request.log_bytes ? begin_publisher : begin_subscriber)(all, slots, link, &request);
}

/* For a slot that has no member: it is free, new, or was refused. */
static void look_at_slot(struct members *all, struct endpoint *endpoint, uint32_t index)
{
	struct slot_link link = { 0 };
	bool is_in_use = slot_link_open(&link, endpoint, index);
	struct member_slots *slots = link.serial ? get_slots(all, endpoint, index) : NULL;

	if (!is_in_use)
		return;
	if (load_acquire(&link.slot->closing)) {
		slot_link_free(&link);
	} else if (!load_relaxed(&link.slot->error)) {
		int error = slots ? begin(all, slots, &link) : ENOMEM;

		if (error)
			slot_link_fail(&link, error);
	}
}

void members_take_event(struct members *all, struct endpoint *endpoint, uint32_t index)
{
	struct member_slots *slots = find_slots(all, endpoint);
	struct slot_link *link = slots ? slot_table_get(&slots->links, index) : NULL;

	if (link && load_acquire(&link->slot->closing))
		end(slots, link, 0);
	else if (link && link->publishes)
		publisher_take_event(publisher_of(link));
	else if (link)
		subscriber_take_event(subscriber_of(link));
	/* Reading a slot that the client never touched would give it a page at our expense. */
	else if (index <= (slots ? slots->seen : 0))
		look_at_slot(all, endpoint, index);
}

void members_lose_endpoint(struct members *all, struct endpoint *endpoint, int error)
{
	struct member_slots *slots = find_slots(all, endpoint);

	if (!slots)
		return;
	for (uint32_t i = 0; i < slots->links.capacity; i++) {
		struct slot_link *link = slots->links.entries[i];

		if (link)
			end(slots, link, load_acquire(&link->slot->closing) ? 0 : error);
	}
	free_slots(all, slots);
}

int members_restore_publisher(struct members *all, const struct restore *restore, struct feed *feed)
{
	const struct log_record *record = feed_open_log(feed)->record;
	struct slot_link link;

	if (!slot_link_restore(&link, restore, &record->at)) {
		feed_end_log(feed, ECONNRESET);
		return 0;
	}

	struct member_slots *slots = get_slots(all, link.endpoint, link.index);
	if (!slots || !publisher_open(feed, &link, record->size, record->max_lag_ms))
		return -ENOMEM;
	slots->links.entries[link.index] = &feed->publisher->link;
	return 0;
}

int members_restore_subscriber(struct members *all, const struct restore *restore,
			       struct subscriber_record *record)
{
	struct slot_link link;

	if (load_relaxed(&record->state) == SUBSCRIBER_LEFT ||
	    !slot_link_restore(&link, restore, &record->at))
		return record->name.mirror ? lease_restore_closing(all->table, record) : -ENOENT;

	struct member_slots *slots = get_slots(all, link.endpoint, link.index);
	struct feed *feed = slots ? feed_get(all->table, &record->name) : NULL;
	struct subscriber *subscriber = feed ? subscriber_adopt(feed, &link, record) : NULL;
	if (!subscriber)
		return -ENOMEM;
	slots->links.entries[link.index] = &subscriber->link;
	return 0;
}

void members_forget(struct members *all)
{
	struct member_slots *slots;

	while ((slots = all->by_endpoint)) {
		for (uint32_t i = 0; i < slots->links.capacity; i++) {
			struct slot_link *link = slots->links.entries[i];

			if (link && link->publishes)
				publisher_forget(publisher_of(link));
			else if (link)
				subscriber_forget(subscriber_of(link));
		}
		free_slots(all, slots);
	}
}
