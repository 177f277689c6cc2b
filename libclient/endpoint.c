/* Opens and closes endpoints, and hands what the daemon says to their parts. */
#include "libclient/endpoint.h"

#include "libclient/base/names.h"
#include "libclient/base/options.h"

#include <stdlib.h>

enum { CONNECT_TIMEOUT_MS = 10000, FLOW_BYTES_MIN = 64 << 10 };
enum { ALL_EVENTS = XPORT_EVENT_WRITABLE | XPORT_EVENT_FAILED | XPORT_EVENT_GONE };

static void look_at_everything(struct xport *ep)
{
	sender_take_all_events(&ep->sender);
	inflows_take_all_events(&ep->inflows);
	feeds_take_all_events(&ep->feeds);
	connection_read(&ep->connection);
}

/* The news that a peer has gone waits behind the last message from it. */
static void report_watches(struct xport *ep)
{
	struct watch_result result;

	while (watches_take_result(&ep->sender.watches, &result)) {
		struct xport_addr peer = connection_localize(&ep->connection, &result.watched);
		struct xport_event gone = { XPORT_EVENT_GONE, result.error, result.watched };
		bool has_gone =
			!gone.error || gone.error == -ECONNRESET || gone.error == -EHOSTUNREACH;

		peer.incarnation = result.incarnation;
		if (!has_gone || !inflows_post_after(&ep->inflows, &peer, &gone))
			events_add(&ep->events, &gone);
	}
}

void endpoint_catch_up(struct xport *ep)
{
	struct segment *segment;
	struct ring_event event;

	while ((segment = connection_segment(&ep->connection)) &&
	       event_ring_take(&segment->to_client, &event)) {
		if (event.kind == RING_OUT_SLOT)
			sender_take_event(&ep->sender, event.slot);
		else if (event.kind == RING_IN_SLOT)
			inflows_take_event(&ep->inflows, event.slot);
		else if (event.kind == RING_FEED_SLOT)
			feeds_take_event(&ep->feeds, event.slot);
		else if (event.kind == RING_NOTICE)
			connection_read(&ep->connection);
		else
			look_at_everything(ep);
	}
	if (unlikely(ep->feeds.is_detached) && segment)
		feeds_reopen(&ep->feeds);
	if (watches_have_work(&ep->sender.watches))
		report_watches(ep);
}

int endpoint_peek(struct xport *ep, struct record *record)
{
	endpoint_catch_up(ep);
	if (sender_has_refused_sends(&ep->sender))
		sender_post_writable_events(&ep->sender);
	if (receiver_has_view(&ep->receiver))
		return -EBUSY;
	if (events_pending(&ep->events))
		return -ENOMSG;

	int r = receiver_peek(&ep->receiver, record);
	if (r == -EAGAIN && !(r = inflows_retry_unopened(&ep->inflows)))
		r = receiver_peek(&ep->receiver, record);
	return r == -EAGAIN && events_pending(&ep->events) ? -ENOMSG : r;
}

static void on_notice(struct connection *connection, const Control__Notice *notice,
		      struct control_datagram *datagram)
{
	struct xport *ep = CONTAINER_OF(connection, struct xport, connection);

	if (notice->body_case != CONTROL__NOTICE__BODY_BOX_OFFER)
		feeds_take_notice(&ep->feeds, notice, datagram->fds[0]);
	else if (notice->box_offer->for_sending)
		sender_take_box(&ep->sender, notice->box_offer, datagram);
	else
		inflows_take_box(&ep->inflows, notice->box_offer, datagram);
}

static void on_loss(struct connection *connection)
{
	struct xport *ep = CONTAINER_OF(connection, struct xport, connection);

	inflows_lose(&ep->inflows);
	sender_lose(&ep->sender);
	feeds_lose(&ep->feeds);
}

static const struct connection_hooks hooks = { on_notice, on_loss };

static int retry_feed_send(struct sender *sender, const struct xport_addr *to, size_t len)
{
	struct publication *publication;

	return publications_make_room(
		&CONTAINER_OF(sender, struct xport, sender)->feeds.publications, to, len,
		&publication);
}

static int retry_feed_flush(struct sender *sender, const struct xport_addr *to)
{
	return publications_flushed(&CONTAINER_OF(sender, struct xport, sender)->feeds.publications,
				    to);
}

static const struct feed_retries feed_retries = { retry_feed_send, retry_feed_flush };

static int take_options(struct xport_options *options, struct access_list *allowed,
			const struct xport_options *given)
{
	if (options_copy(options, sizeof(*options), given) < 0 || options->connect_timeout_ms < 0 ||
	    options->spin_us < XPORT_SPIN_NEVER || options->message_max > XPORT_MESSAGE_MAX ||
	    (options->events & ~(uint64_t)ALL_EVENTS))
		return -EINVAL;

	int r = options->allow ? access_list_parse(allowed, options->allow) : 0;
	if (r < 0)
		return r;
	if (!options->connect_timeout_ms)
		options->connect_timeout_ms = CONNECT_TIMEOUT_MS;
	if (!options->message_max)
		options->message_max = XPORT_MESSAGE_MAX;
	if (options->flow_bytes)
		options->flow_bytes = MAX(options->flow_bytes, FLOW_BYTES_MIN);
	options->socket_path = strdup(options->socket_path ?: control_socket_path());
	return options->socket_path ? 0 : -ENOMEM;
}

static uint64_t spin_ns_of(int spin_us)
{
	if (spin_us == XPORT_SPIN_FOREVER)
		return SPIN_FOREVER;
	return spin_us ? MAX(spin_us, 0) * UINT64_C(1000) : SPIN_ADAPTIVE;
}

static int endpoint_start(struct xport *ep, uint16_t port)
{
	const struct xport_options *options = &ep->options;

	lock_init(&ep->lock);
	events_init(&ep->events, options->events, &ep->waiter);
	connection_init(&ep->connection, port, options, &ep->allowed, &ep->waiter, &hooks);
	sender_init(&ep->sender, &ep->connection, &ep->events, &ep->waiter, options->flow_bytes,
		    &feed_retries);
	receiver_init(&ep->receiver, options->spin_us != XPORT_SPIN_FOREVER);
	inflows_init(&ep->inflows, &ep->receiver, &ep->connection, &ep->events, &ep->waiter,
		     (uint32_t)options->message_max);
	feeds_init(&ep->feeds, &ep->connection, &ep->receiver, &ep->events,
		   (uint32_t)options->message_max);

	int r = waiter_open(&ep->waiter, &ep->lock, spin_ns_of(options->spin_us));
	return r < 0 ? r : connection_attach(&ep->connection);
}

int xport_open(struct xport **out, uint16_t port, const struct xport_options *options)
{
	if (!out)
		return -EINVAL;

	struct xport *ep = calloc(1, sizeof(*ep));
	int r = ep ? take_options(&ep->options, &ep->allowed, options) : -ENOMEM;
	if (r < 0)
		free(ep);
	else if ((r = endpoint_start(ep, port)) < 0)
		xport_close(ep);
	*out = r < 0 ? NULL : ep;
	return r;
}

void xport_close(struct xport *ep)
{
	if (!ep)
		return;
	/* A child has none of the mappings, and the fork may have caught the tables mid-change. */
	if (!endpoint_enter(ep)) {
		receiver_end_view(&ep->receiver);
		feeds_close(&ep->feeds);
		inflows_close(&ep->inflows);
		receiver_close(&ep->receiver);
		sender_close(&ep->sender);
		connection_detach(&ep->connection);
		events_clear(&ep->events);
		endpoint_leave(ep);
		lock_destroy(&ep->lock);
	}
	connection_destroy(&ep->connection);
	waiter_close(&ep->waiter);
	free((void *)ep->options.socket_path);
	free(ep);
}
