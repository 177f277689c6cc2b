/* The calls that begin, end and inspect publications and subscriptions. */
#include "libclient/base/options.h"
#include "libclient/blocking.h"

uint16_t xport_addr_topic(const struct xport_addr *addr)
{
	return addr ? addr_topic(addr) : 0;
}

/* On success the lock is held. */
static int enter_for_feed(struct xport *ep, const struct xport_addr *feed, int timeout_ms)
{
	int r = addr_is_feed(feed) && timeout_valid(timeout_ms) ? endpoint_enter(ep) : -EINVAL;

	if (!r)
		endpoint_catch_up(ep);
	return r;
}

/* Calls @try until it gives anything but -EAGAIN. The publication may go while the call waits. */
static int wait_on_publication(struct xport *ep, const struct xport_addr *feed, int timeout_ms,
			       int (*try)(struct publication *publication, const void *argument),
			       const void *argument)
{
	struct wait wait = { .timeout_ms = timeout_ms };
	int r;

	do {
		endpoint_catch_up(ep);

		struct publication *publication = publications_find(&ep->feeds.publications, feed);
		r = publication ? try(publication, argument) : -ENOTCONN;
	} while (r == -EAGAIN && !(r = wait_more(ep, &wait)));
	wait_end(ep, &wait, r);
	return r;
}

static int unpublish(struct xport *ep, const struct xport_addr *feed)
{
	struct publication *publication = publications_find(&ep->feeds.publications, feed);

	feed_slots_announce(&ep->feeds.slots);
	return publication ? publications_remove(&ep->feeds.publications, publication) : -ENOTCONN;
}

static int try_start(struct publication *publication, const void *unused)
{
	return publication_status(publication);
}

int xport_publish(struct xport *ep, uint16_t topic, const struct xport_feed_options *given,
		  struct xport_addr *feed)
{
	struct xport_feed_options options = XPORT_FEED_OPTIONS_INIT;
	struct xport_addr name;
	int r = feed && !options_copy(&options, sizeof(options), given) ? endpoint_enter(ep)
									: -EINVAL;

	if (r < 0)
		return r;
	endpoint_catch_up(ep);
	r = publications_add(&ep->feeds.publications, topic, &options, &name);
	if (!r) {
		r = wait_on_publication(ep, &name, connection_answer_timeout_ms(&ep->connection),
					try_start, NULL);
		if (r < 0)
			unpublish(ep, &name);
		else
			*feed = name;
	}
	endpoint_leave(ep);
	return r == -EAGAIN ? -ETIMEDOUT : r;
}

int xport_unpublish(struct xport *ep, const struct xport_addr *feed)
{
	int r = enter_for_feed(ep, feed, 0);

	if (r < 0)
		return r;
	r = unpublish(ep, feed);
	endpoint_leave(ep);
	return r;
}

static int try_count(struct publication *publication, const void *count)
{
	uint32_t subscribers = publication_subscribers(publication);

	return publication_status(publication)
		       ?: subscribers >= *(const unsigned *)count ? (int)subscribers
								  : -EAGAIN;
}

int xport_await_subscribers(struct xport *ep, const struct xport_addr *feed, unsigned count,
			    int timeout_ms)
{
	int r = enter_for_feed(ep, feed, timeout_ms);

	if (r < 0)
		return r;
	r = wait_on_publication(ep, feed, timeout_ms, try_count, &count);
	endpoint_leave(ep);
	return r;
}

struct list_request {
	struct xport_subscriber *list;
	size_t cap;
};

static int try_list(struct publication *publication, const void *argument)
{
	const struct list_request *request = argument;

	return publication_list(publication, request->list, request->cap);
}

int xport_subscribers(struct xport *ep, const struct xport_addr *feed,
		      struct xport_subscriber *list, size_t cap, int timeout_ms)
{
	int r = list || !cap ? enter_for_feed(ep, feed, timeout_ms) : -EINVAL;

	if (r < 0)
		return r;
	r = wait_on_publication(ep, feed, timeout_ms, try_list,
				&(struct list_request){ list, cap });
	endpoint_leave(ep);
	return r;
}

static int await_publisher(struct xport *ep, const struct xport_addr *feed, int timeout_ms)
{
	struct subscriptions *all = &ep->feeds.subscriptions;
	struct subscription *subscription = subscriptions_find(all, feed);
	uint64_t logs_taken = subscription->logs_taken - subscription_has_log(subscription);
	struct wait wait = { .timeout_ms = timeout_ms };
	int r;

	/* Another thread may read a whole log, or unsubscribe, while this one waits. */
	while (!(r = subscription ? subscription->state.error : -ENOTCONN) &&
	       subscription->logs_taken == logs_taken && !(r = wait_more(ep, &wait))) {
		endpoint_catch_up(ep);
		subscription = subscriptions_find(all, feed);
	}
	if (subscription && subscription->state.error)
		subscription_remove(subscription);
	else if (subscription)
		subscription->was_answered = true;
	wait_end(ep, &wait, r);
	return r;
}

int xport_subscribe(struct xport *ep, const struct xport_addr *feed,
		    const struct xport_subscribe_options *given, int timeout_ms)
{
	struct xport_subscribe_options options = XPORT_SUBSCRIBE_OPTIONS_INIT;

	if (options_copy(&options, sizeof(options), given) < 0 ||
	    (unsigned)options.start > XPORT_FEED_OLDEST ||
	    (unsigned)options.resume > XPORT_FEED_OLDEST)
		return -EINVAL;

	int r = enter_for_feed(ep, feed, timeout_ms);
	if (r < 0)
		return r;
	if (!subscriptions_find(&ep->feeds.subscriptions, feed))
		r = subscriptions_add(&ep->feeds.subscriptions, feed, &options);
	if (!r)
		r = await_publisher(ep, feed, timeout_ms);
	endpoint_leave(ep);
	return r;
}

int xport_unsubscribe(struct xport *ep, const struct xport_addr *feed)
{
	int r = enter_for_feed(ep, feed, 0);

	if (r < 0)
		return r;

	struct subscription *subscription = subscriptions_find(&ep->feeds.subscriptions, feed);
	r = subscription ? subscription_remove(subscription) : -ENOTCONN;
	feed_slots_announce(&ep->feeds.slots);
	endpoint_leave(ep);
	return r;
}

int xport_subscription_state(struct xport *ep, const struct xport_addr *feed,
			     struct xport_subscription_state *state)
{
	int r = state ? enter_for_feed(ep, feed, 0) : -EINVAL;

	if (r < 0)
		return r;

	const struct subscription *subscription =
		subscriptions_find(&ep->feeds.subscriptions, feed);
	if (subscription)
		*state = subscription->state;
	endpoint_leave(ep);
	return subscription ? 0 : -ENOTCONN;
}
