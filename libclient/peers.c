/* The calls about one other endpoint: recognising, naming, watching and pausing it. */
#include "libclient/endpoint.h"

static int enter_for(struct xport *ep, const struct xport_addr *addr)
{
	return addr && addr->port ? endpoint_enter(ep) : -EINVAL;
}

int xport_addr_self(struct xport *ep, struct xport_addr *addr)
{
	int r = addr ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;
	*addr = ep->connection.self;
	endpoint_leave(ep);
	return 0;
}

int xport_addr_match(struct xport *ep, const struct xport_addr *named,
		     const struct xport_addr *from)
{
	int r = named && named->port ? enter_for(ep, from) : -EINVAL;

	if (r < 0)
		return r;

	struct xport_addr wanted = connection_localize(&ep->connection, named);
	struct xport_addr found = connection_localize(&ep->connection, from);
	endpoint_leave(ep);
	if (!wanted.incarnation)
		found.incarnation = 0;
	if (!addr_user_tag(&wanted))
		addr_set_user_tag(&found, 0);
	return addr_same(&wanted, &found);
}

int xport_addr_export(struct xport *ep, struct xport_addr *addr)
{
	static const uint8_t loopback_v6[16] = { [15] = 1 };
	int r = enter_for(ep, addr);

	if (r < 0)
		return r;

	const struct node_addresses *own = connection_addresses(&ep->connection);
	bool is_loopback = ip_is_in_loopback_net(addr->node) ||
			   !memcmp(addr->node, loopback_v6, sizeof(loopback_v6));

	if (addr_is_local(addr) || (is_loopback && node_addresses_include(own, addr->node))) {
		if (own->first_is_reachable)
			memcpy(addr->node, own->ips[0], sizeof(addr->node));
		else
			r = -ENETDOWN;
	}
	endpoint_leave(ep);
	return r;
}

int xport_watch(struct xport *ep, const struct xport_addr *peer)
{
	int r = addr_valid(peer) && !addr_topic(peer) ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;
	endpoint_catch_up(ep);
	r = watches_add(&ep->sender.watches, peer);
	endpoint_leave(ep);
	return r;
}

int xport_unwatch(struct xport *ep, const struct xport_addr *peer)
{
	int r = enter_for(ep, peer);

	if (r < 0)
		return r;
	watches_remove(&ep->sender.watches, peer);
	endpoint_leave(ep);
	return 0;
}

/* A feed's messages come from the very address that was subscribed to. */
static struct xport_addr as_sender(struct xport *ep, const struct xport_addr *from)
{
	return addr_topic(from) ? *from : connection_localize(&ep->connection, from);
}

int xport_pause(struct xport *ep, const struct xport_addr *from)
{
	int r = enter_for(ep, from);

	if (r < 0)
		return r;

	struct xport_addr sender = as_sender(ep, from);
	r = receiver_pause(&ep->receiver, &sender);
	if (inflows_pass_over(&ep->inflows, &sender))
		waiter_wake_all(&ep->waiter);
	endpoint_leave(ep);
	return r;
}

int xport_resume(struct xport *ep, const struct xport_addr *from)
{
	int r = enter_for(ep, from);

	if (r < 0)
		return r;

	struct xport_addr sender = as_sender(ep, from);
	if (receiver_resume(&ep->receiver, &sender))
		waiter_wake_all(&ep->waiter);
	endpoint_leave(ep);
	return 0;
}
