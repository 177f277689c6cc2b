#include "tests/bench/feed_wire.h"

#include <xport.h>

static struct xport *ep;
static struct xport_addr feed;

void feed_open(bool publishes)
{
	struct xport_feed_options options = XPORT_FEED_OPTIONS_INIT;
	char name[XPORT_ADDR_TEXT_MAX];

	options.max_lag_ms = -1;
	snprintf(name, sizeof(name), "%s:7000/1", setting("HOST0"));
	MUST(!xport_open(&ep, publishes ? 7000 : 0, NULL));
	if (publishes)
		MUST(!xport_publish(ep, 1, &options, &feed));
	else
		MUST(!xport_addr_parse(&feed, name) && !xport_subscribe(ep, &feed, NULL, -1));
}

void feed_send(const void *message, size_t len)
{
	MUST(!xport_send(ep, &feed, message, len, -1));
}

void feed_receive(void *message, size_t len)
{
	MUST(xport_recv(ep, NULL, message, len, -1) == (ssize_t)len);
}
