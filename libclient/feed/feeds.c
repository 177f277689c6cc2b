#include "libclient/feed/feeds.h"

static struct publication *as_publication(struct feed_member *member)
{
	return member && member->request.log_bytes
		       ? CONTAINER_OF(member, struct publication, member)
		       : NULL;
}

static struct subscription *as_subscription(struct feed_member *member)
{
	return member && !member->request.log_bytes
		       ? CONTAINER_OF(member, struct subscription, member)
		       : NULL;
}

void feeds_init(struct feeds *feeds, struct connection *connection, struct receiver *receiver,
		struct events *events, uint32_t message_max)
{
	*feeds =
		(struct feeds){ .publications.slots = &feeds->slots,
				.subscriptions = { &feeds->slots, receiver, events, message_max } };
	feed_slots_init(&feeds->slots, connection);
}

void feeds_close(struct feeds *feeds)
{
	publications_close(&feeds->publications);
	subscriptions_close(&feeds->subscriptions);
	feed_slots_clear(&feeds->slots);
}

void feeds_lose(struct feeds *feeds)
{
	publications_lose(&feeds->publications);
	subscriptions_lose(&feeds->subscriptions);
	feed_slots_clear(&feeds->slots);
	feeds->is_detached = true;
}

void feeds_reopen(struct feeds *feeds)
{
	feeds->is_detached = false;
	publications_reopen(&feeds->publications);
	subscriptions_reopen(&feeds->subscriptions);
}

void feeds_take_event(struct feeds *feeds, uint32_t index)
{
	struct feed_member *member = slot_table_get(&feeds->slots.members, index);

	if (as_publication(member))
		publication_take_event(as_publication(member));
	else if (member)
		subscription_take_event(as_subscription(member));
}

void feeds_take_all_events(struct feeds *feeds)
{
	for (uint32_t i = 0; i < feeds->slots.count; i++)
		feeds_take_event(feeds, i);
}

static void take_log(struct feeds *feeds, const Control__LogOffer *offer, int fd)
{
	struct feed_member *member = feed_slots_find(&feeds->slots, offer->slot, offer->serial);

	if (as_publication(member))
		publication_take_log(as_publication(member), offer, fd);
	else if (member)
		subscription_take_log(as_subscription(member), offer, fd);
}

static void take_list(struct feeds *feeds, const Control__SubscriberList *list, int fd)
{
	struct publication *publication =
		as_publication(feed_slots_find(&feeds->slots, list->slot, list->serial));

	if (publication)
		publication_take_list(publication, list, fd);
}

void feeds_take_notice(struct feeds *feeds, const Control__Notice *notice, int fd)
{
	if (notice->body_case == CONTROL__NOTICE__BODY_LOG_OFFER)
		take_log(feeds, notice->log_offer, fd);
	else if (notice->body_case == CONTROL__NOTICE__BODY_SUBSCRIBER_LIST)
		take_list(feeds, notice->subscriber_list, fd);
}

bool feeds_fire_descriptor(struct feeds *feeds)
{
	bool has_news = feeds->slots.has_news;

	feeds->slots.has_news = false;
	return has_news;
}
