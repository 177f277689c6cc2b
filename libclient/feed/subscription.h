/* The feeds that an endpoint subscribes to, as sources for its receiver. A subscription reads one
 * log at a time, and polls it while it is ready. Before a sleep, and when it has long been idle
 * beside other sources, it *parks*: it asks the daemon for an event when there is more. */
#pragma once

#include "libclient/base/addr.h"
#include "libclient/base/events.h"
#include "libclient/feed/slots.h"
#include "libclient/receive/receiver.h"
#include "shm/log_reader.h"

#include <errno.h>

struct subscription {
	struct source source;
	struct log_reader reader; /* its log is unmapped between publishers */
	struct feed_member member;
	struct subscriptions *all;
	struct xport_subscription_state state;

	uint64_t generation; /* of the latest log; 0 before the first */
	uint64_t skip_until; /* messages before this number are not for us, or were had before */
	uint64_t gap;	     /* that it has yet to be told of */
	uint64_t lost_end;   /* where the log ends for us, once the daemon's state is lost */
	uint64_t logs_taken, checked_position, reported_at;
	enum log_place resume;
	unsigned empty_looks;
	bool was_answered; /* xport_subscribe() has returned, so only an event can tell of a failure
			    */
	bool view_is_past; /* the message under view is counted already */
	struct xport_addr key;
	LIST_ENTRY(subscription) in_unparked;
	UT_hash_handle hh;
};

struct subscriptions {
	struct feed_slots *slots;
	struct receiver *receiver;
	struct events *events;
	uint32_t message_max;
	struct subscription *by_feed;
	LIST_HEAD(, subscription) unparked;
};

extern const struct source_ops subscription_ops __attribute__((visibility("hidden")));

int subscriptions_add(struct subscriptions *all, const struct xport_addr *feed,
		      const struct xport_subscribe_options *options);
struct subscription *subscriptions_find(const struct subscriptions *all,
					const struct xport_addr *feed);
int subscription_remove(struct subscription *subscription);
void subscriptions_close(struct subscriptions *all);
/* The attachment is lost, or there is a new one. Each reads what it has, and subscribes again. */
void subscriptions_lose(struct subscriptions *all);
void subscriptions_reopen(struct subscriptions *all);
/* Parks those that have nothing to read. */
void subscriptions_arm(struct subscriptions *all);

void subscription_take_event(struct subscription *subscription);
void subscription_take_log(struct subscription *subscription, const Control__LogOffer *offer,
			   int fd);
/* A call is about to return the -EOVERFLOW that @source gave. */
void subscription_end_gap(struct source *source);
/* For the quick path, when no more is readable. */
void subscription_end_turn(struct subscription *subscription);

static inline bool subscription_has_log(const struct subscription *subscription)
{
	return subscription->reader.log.head;
}

/* The subscription whose turn it is, or NULL. */
static inline struct subscription *subscription_at_turn(const struct receiver *receiver)
{
	struct source *source = receiver->current;

	return source && source->ops == &subscription_ops && receiver->turn
		       ? CONTAINER_OF(source, struct subscription, source)
		       : NULL;
}

static inline void subscription_advance(struct subscription *subscription, uint64_t len)
{
	struct feed_slot *slot = subscription->member.slot;

	log_reader_advance(&subscription->reader, len);
	store_relaxed(&slot->sequence, subscription->reader.next.sequence);
	/* Pairs with the daemon's acquire: we have done with the bytes before it. */
	store_release(&slot->position, subscription->reader.next.position);
}

/* The quick path. Returns the next message's length, or -EAGAIN to take the slow one. */
static inline ssize_t subscription_take_quickly(struct subscription *subscription,
						struct xport_addr *from, void *buf, size_t cap)
{
	struct log_reader *reader = &subscription->reader;
	uint64_t len = log_reader_quick_len(reader);

	if (unlikely(len > cap || len > subscription->all->message_max)) {
		if (len == UINT64_MAX)
			subscription_end_turn(subscription);
		return -EAGAIN;
	}
	copy_message(buf, log_reader_payload(reader), len);
	if (unlikely(!log_reader_is_intact(reader)))
		return -EAGAIN;
	subscription_advance(subscription, len);
	subscription->state.received++;
	if (from)
		*from = subscription->source.from;
	if (unlikely(!reader->readable))
		subscription_end_turn(subscription);
	return (ssize_t)len;
}
