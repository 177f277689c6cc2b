#include "daemon/drivers/udp/udp.h"
#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/drivers/udp/inbox.h"
#include "daemon/drivers/udp/outbox.h"
#include "daemon/drivers/udp/routes.h"
#include "daemon/drivers/udp/routing.h"
#include "shm/clock.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>

enum { V4_HEADERS_LEN = 20 + 8, V6_HEADERS_LEN = 40 + 8, READY_MAX = 8 };

/* So short that one packet at most is likely to come in it, and that other peers can spare it. */
static const uint64_t moment_ns = USEC(25);

struct udp_rail {
	struct rail rail;
	struct udp *udp;
	struct interface interface; /* all zero in the home rail */
};

struct udp {
	struct udp_rail home;
	uint16_t port;
	struct udp_socket *sockets;
	struct routes routes;
	int epoll_fd; /* only where there are several sockets */
	struct udp_counters counters;
	uint64_t polled_ns;
	uint64_t emptied_ns; /* when a poll last found nothing */
	uint64_t listeners_polled_ns;
	struct connected connected;
	struct outbox outbox;
	struct inbox inbox;
};

struct udp_route {
	struct route route;
	struct ends ends;
	int ifindex;
	struct destination destination;
};

static struct udp *udp_of(const struct rail *rail)
{
	return CONTAINER_OF(rail, struct udp_rail, rail)->udp;
}

static struct udp_route *udp_route_of(struct route *route)
{
	return CONTAINER_OF(route, struct udp_route, route);
}

static uint32_t packet_max_for(const struct ip *ip, unsigned mtu)
{
	unsigned headers_len = ip_is_v4(ip) ? V4_HEADERS_LEN : V6_HEADERS_LEN;

	return MIN(mtu - headers_len, UDP_PACKET_MAX);
}

static struct route *route_between(struct rail *rail, const struct ends *ends)
{
	struct udp_rail *ours = CONTAINER_OF(rail, struct udp_rail, rail);
	struct egress egress;

	if (!routes_choose(&ours->udp->routes, &ends->local, &ends->remote, &egress))
		return NULL;

	struct udp_route *route = malloc(sizeof(*route));
	if (!route)
		return NULL;
	*route = (struct udp_route){
		.route = { rail, packet_max_for(&ends->remote, egress.mtu), egress.excluded },
		.ends = { egress.source, ends->remote, ends->port },
		.ifindex = egress.ifindex,
	};
	/* An interface's own rail leaves by it, whatever the routing table says. */
	if (ours->interface.ifindex) {
		route->route = (struct route){ .rail = rail };
		route->ifindex = ours->interface.ifindex;
	}
	destination_init(&route->destination, egress.listener, &route->ends, route->ifindex);
	return &route->route;
}

static struct route *route_open(struct rail *rail, const struct rail_info *remote)
{
	return route_between(rail, &(struct ends){ rail->info.ip, remote->ip, 0 });
}

static void route_close(struct route *route)
{
	outbox_flush(&udp_of(route->rail)->outbox);
	free(route);
}

static bool claim(struct route *route, enum channel channel, size_t packet_len, struct burst *burst)
{
	*burst = outbox_claim(&udp_of(route->rail)->outbox, packet_len);
	return true;
}

static void send_claimed(struct route *route, enum channel channel, unsigned count, size_t last_len)
{
	struct udp *udp = udp_of(route->rail);
	struct udp_route *ours = udp_route_of(route);
	const struct udp_socket *sock = connected_takes(&udp->connected, &ours->ends, ours->ifindex)
						? &udp->connected.sock
						: ours->destination.listener;

	outbox_send(&udp->outbox, &ours->destination, sock->fd, count, last_len);
}

static void flush(struct rail *rail)
{
	outbox_flush(&udp_of(rail)->outbox);
}

static bool receive(struct udp *udp, const struct udp_socket *sock, struct rail_receiver *receiver)
{
	if (udp->polled_ns - udp->emptied_ns < moment_ns)
		return inbox_receive_one(&udp->inbox, sock, receiver);
	return inbox_receive(&udp->inbox, sock, receiver);
}

static bool poll_listeners(struct udp *udp, struct rail_receiver *receiver)
{
	udp->listeners_polled_ns = udp->polled_ns;
	if (udp->routes.listener_count == 1)
		return receive(udp, udp->sockets, receiver);

	struct epoll_event ready[READY_MAX];
	int count = epoll_wait(udp->epoll_fd, ready, READY_MAX, 0);
	for (int i = 0; i < count; i++)
		receive(udp, ready[i].data.ptr, receiver);
	return count > 0;
}

static void drain_connected(struct udp *udp)
{
	outbox_flush(&udp->outbox);
	connected_drain(&udp->connected);
}

static bool poll_open_connected(struct udp *udp, struct rail_receiver *receiver)
{
	bool found = receive(udp, &udp->connected.sock, receiver);

	if (found)
		udp->connected.heard_ns = udp->polled_ns;
	if (udp->polled_ns - udp->listeners_polled_ns >= moment_ns)
		found |= poll_listeners(udp, receiver);
	return found;
}

static bool poll_draining_connected(struct udp *udp, struct rail_receiver *receiver)
{
	if (receive(udp, &udp->connected.sock, receiver))
		return true;
	udp->counters.udp_receive_drops += udp_socket_drops(&udp->connected.sock);
	connected_close(&udp->connected);
	return poll_listeners(udp, receiver);
}

/* When the peer changes sockets the old one is emptied first, so that no packet is overtaken. */
static bool poll_in_order(struct udp *udp, struct rail_receiver *receiver)
{
	struct connected *connected = &udp->connected;

	if (connected->state == CONNECTED_OPEN)
		return poll_open_connected(udp, receiver);
	if (connected->state == CONNECTED_DRAINING)
		return poll_draining_connected(udp, receiver);
	if (poll_listeners(udp, receiver))
		return true;
	if (connected->state == CONNECTED_OPENING) {
		connected->state = CONNECTED_OPEN;
		/* So that what others sent before it was connected is read with its address. */
		udp->emptied_ns = 0;
		return poll_open_connected(udp, receiver);
	}
	if (connected_is_earned(connected)) {
		connected_open(connected, routes_listener_at(&udp->routes, &connected->ends.local),
			       udp->polled_ns);
		udp->counters.udp_shortcuts += connected->state == CONNECTED_OPENING;
	}
	return false;
}

static bool poll_sockets(struct rail *rail, struct rail_receiver *receiver)
{
	struct udp *udp = udp_of(rail);

	udp->polled_ns = clock_now_ns();

	bool found = poll_in_order(udp, receiver);
	udp->emptied_ns = found ? 0 : udp->polled_ns;
	if (connected_is_spent(&udp->connected, udp->polled_ns))
		drain_connected(udp);
	return found;
}

static bool prepare_sleep(struct rail *rail)
{
	struct udp *udp = udp_of(rail);

	flush(rail);
	udp->connected.lead = 0;
	udp->emptied_ns = 0;
	if (udp->connected.state == CONNECTED_OPEN)
		drain_connected(udp);
	return udp->connected.state == CONNECTED_CLOSED;
}

static void visit_counters(const struct rail *rail, struct counter_visitor *visitor)
{
	const struct udp *udp = udp_of(rail);
	struct udp_counters now = udp->counters, *counters = &now;

	if (rail != &udp->home.rail)
		return;
	for (size_t i = 0; i < udp->routes.listener_count; i++)
		now.udp_receive_drops += udp_socket_drops(&udp->sockets[i]);
	if (udp->connected.state != CONNECTED_CLOSED)
		now.udp_receive_drops += udp_socket_drops(&udp->connected.sock);
	UDP_COUNTERS(COUNTER_VISIT)
}

static void close_rail(struct rail *rail)
{
	struct udp *udp = udp_of(rail);

	if (rail != &udp->home.rail) {
		TAILQ_REMOVE(&udp->routes.interfaces,
			     &CONTAINER_OF(rail, struct udp_rail, rail)->interface, entry);
		free(rail);
		return;
	}
	connected_close(&udp->connected);
	outbox_close(&udp->outbox);
	close_if_valid(&udp->routes.netlink_fd);
	for (size_t i = 0; i < udp->routes.listener_count; i++)
		close(udp->sockets[i].fd);
	if (udp->epoll_fd >= 0)
		close(udp->epoll_fd);
	free(udp->sockets);
	munmap(udp, sizeof(*udp));
}

static const struct rail_ops udp_ops = {
	.route_open = route_open,
	.route_between = route_between,
	.route_close = route_close,
	.claim = claim,
	.send = send_claimed,
	.flush = flush,
	.poll = poll_sockets,
	.prepare_sleep = prepare_sleep,
	.visit_counters = visit_counters,
	.close = close_rail,
};

static enum socket_reach wildcard_reach(const struct udp_settings *settings)
{
	enum socket_reach reach = settings->listen_count ? 0 : REACH_BOTH;

	for (size_t i = 0; i < settings->listen_count; i++)
		if (ip_is_wildcard(&settings->listen[i]))
			reach |= reach_of(&settings->listen[i]);
	return reach;
}

enum udp_cover udp_covers(const struct udp_settings *settings, const struct ip *ip)
{
	for (size_t i = 0; i < settings->listen_count; i++)
		if (ip_equal(&settings->listen[i], ip))
			return COVER_LISTED;
	return wildcard_reach(settings) & reach_of(ip) ? COVER_WILDCARD : COVER_NONE;
}

static const char *why_not_bound(const struct ip *ip, int error)
{
	if (ip_is_link_local(ip))
		return "a link-local address names no interface; use a global or unique local one";
	return error == -EADDRNOTAVAIL ? "no interface has that address" : strerror(-error);
}

static int add_socket(struct udp *udp, const struct ip *ip, enum socket_reach reach,
		      size_t buffer_size)
{
	struct udp_socket *sock = &udp->sockets[udp->routes.listener_count];
	int error = udp_socket_open(sock, ip, reach, udp->port);

	if (error == -EAFNOSUPPORT && reach == REACH_BOTH)
		error = udp_socket_open(sock, ip, REACH_V4, udp->port);
	if (error) {
		log_error("cannot listen on %s (net.listen), UDP port %u (net.port): %s",
			  ip_is_none(ip) ? "all addresses" : ip_format(ip).text, udp->port,
			  why_not_bound(ip, error));
		return error;
	}
	bool first = !udp->routes.listener_count++;
	udp_socket_size_buffers(sock, buffer_size, first);
	if (first && !(sock->segments && sock->coalesces))
		log_warning("the kernel refuses %s, so bulk transfers will be slower",
			    sock->segments ? "UDP_GRO" : "UDP_SEGMENT");
	return 0;
}

/* One socket serves all wildcards, so that by default a poll is one system call. */
static int add_sockets(struct udp *udp, const struct udp_settings *settings)
{
	enum socket_reach wildcard = wildcard_reach(settings);
	int error =
		wildcard ? add_socket(udp, &(struct ip){ 0 }, wildcard, settings->buffer_size) : 0;

	for (size_t i = 0; !error && i < settings->listen_count; i++) {
		const struct ip *ip = &settings->listen[i];

		if (!ip_is_wildcard(ip) && !routes_listener_at(&udp->routes, ip))
			error = add_socket(udp, ip, reach_of(ip), settings->buffer_size);
	}
	return error;
}

static int watch_sockets(struct udp *udp)
{
	udp->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	for (size_t i = 0; i < udp->routes.listener_count; i++) {
		struct epoll_event event = { .events = EPOLLIN, .data.ptr = &udp->sockets[i] };

		if (udp->epoll_fd < 0 ||
		    epoll_ctl(udp->epoll_fd, EPOLL_CTL_ADD, udp->sockets[i].fd, &event) < 0) {
			int error = -errno;
			log_error("cannot watch the UDP sockets: %s", strerror(-error));
			return error;
		}
	}
	return 0;
}

int udp_open(struct rail **home, const struct udp_settings *settings)
{
	struct udp_socket *sockets = calloc(settings->listen_count + 1, sizeof(*sockets));
	struct udp *udp = sockets ? mmap(NULL, sizeof(*udp), PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
				  : MAP_FAILED;

	if (udp == MAP_FAILED) {
		free(sockets);
		log_error("cannot open UDP: %s", strerror(ENOMEM));
		return -ENOMEM;
	}
	udp->home = (struct udp_rail){
		.rail = { &udp_ops,
			  { RAIL_UDP, TIER_KERNEL, .packet_max = UDP_PACKET_MAX },
			  "any",
			  .one_queue = true },
		.udp = udp,
	};
	udp->port = settings->port;
	udp->sockets = sockets;
	udp->epoll_fd = -1;
	udp->routes = (struct routes){ routing_open(), settings->policy, sockets };
	TAILQ_INIT(&udp->routes.interfaces);
	outbox_init(&udp->outbox, &udp->counters);
	inbox_init(&udp->inbox, &udp->connected, &udp->counters);

	int error = MIN(udp->routes.netlink_fd, 0);
	if (error)
		log_error("cannot ask the kernel for routes: %s", strerror(-error));
	else
		error = add_sockets(udp, settings);
	if (!error && udp->routes.listener_count > 1)
		error = watch_sockets(udp);
	if (error) {
		close_rail(&udp->home.rail);
		return error;
	}
	udp->home.rail.wait_fd = udp->routes.listener_count > 1 ? udp->epoll_fd : sockets[0].fd;
	*home = &udp->home.rail;
	return 0;
}

struct rail *udp_open_interface(struct rail *home, const char *name, int ifindex,
				const struct rail_info *info, unsigned mtu)
{
	struct udp_rail *ours = malloc(sizeof(*ours));

	if (!ours)
		return NULL;
	*ours = (struct udp_rail){ *home, udp_of(home), { .info = &ours->rail.info, ifindex } };
	ours->rail.info = *info;
	ours->rail.info.kind = RAIL_UDP;
	ours->rail.info.tier = TIER_KERNEL;
	ours->rail.info.packet_max = packet_max_for(&info->ip, mtu);
	snprintf(ours->rail.name, sizeof(ours->rail.name), "%s", name);
	TAILQ_INSERT_TAIL(&ours->udp->routes.interfaces, &ours->interface, entry);
	return &ours->rail;
}
