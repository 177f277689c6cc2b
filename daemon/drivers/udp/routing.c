#include "daemon/drivers/udp/routing.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <sys/ioctl.h>

struct route_message {
	struct nlmsghdr header;
	struct rtmsg body;
	uint8_t attributes[512];
};

int routing_open(void)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);

	return fd < 0 ? -errno : fd;
}

/* Returns the address's length in bits. */
static uint8_t add_address(struct route_message *message, unsigned short type, const struct ip *ip)
{
	size_t skipped = ip_is_v4(ip) ? V4_OFFSET : 0, len = sizeof(*ip) - skipped;
	struct rtattr *attribute = (void *)((uint8_t *)message + message->header.nlmsg_len);

	*attribute = (struct rtattr){ (unsigned short)RTA_LENGTH(len), type };
	memcpy(RTA_DATA(attribute), ip->bytes + skipped, len);
	message->header.nlmsg_len += attribute->rta_len;
	return (uint8_t)(8 * len);
}

static void read_route(const struct route_message *message, struct kernel_route *route)
{
	size_t left = RTM_PAYLOAD(&message->header);

	route->is_local = message->body.rtm_type == RTN_LOCAL;
	for (const struct rtattr *at = RTM_RTA(&message->body); RTA_OK(at, left);
	     at = RTA_NEXT(at, left)) {
		size_t len = RTA_PAYLOAD(at);

		if (at->rta_type == RTA_OIF)
			memcpy(&route->ifindex, RTA_DATA(at), sizeof(route->ifindex));
		if (at->rta_type == RTA_PREFSRC && ip_is_none(&route->source)) {
			ip_parse(&route->source, "0.0.0.0");
			memcpy(route->source.bytes + sizeof(route->source) - len, RTA_DATA(at),
			       len);
		}
	}
}

static bool describe_interface(int fd, struct kernel_route *route)
{
	struct ifreq request = { .ifr_ifindex = route->ifindex };

	if (ioctl(fd, SIOCGIFNAME, &request) < 0 || ioctl(fd, SIOCGIFMTU, &request) < 0)
		return false;
	memcpy(route->interface, request.ifr_name, sizeof(route->interface));
	route->mtu = request.ifr_mtu;
	return true;
}

bool routing_find(int fd, const struct ip *from, const struct ip *to, struct kernel_route *route)
{
	struct route_message message = {
		.header = { NLMSG_LENGTH(sizeof(message.body)), RTM_GETROUTE, NLM_F_REQUEST },
		.body.rtm_family = ip_is_v4(to) ? AF_INET : AF_INET6,
	};

	*route = (struct kernel_route){ .source = *from };
	message.body.rtm_dst_len = add_address(&message, RTA_DST, to);
	if (!ip_is_none(from))
		message.body.rtm_src_len = add_address(&message, RTA_SRC, from);
	/* The kernel has queued its answer by the time that send() returns. */
	if (send(fd, &message, message.header.nlmsg_len, 0) < 0 ||
	    recv(fd, &message, sizeof(message), 0) < 0 ||
	    message.header.nlmsg_type != RTM_NEWROUTE || message.header.nlmsg_len > sizeof(message))
		return false;
	read_route(&message, route);
	return describe_interface(fd, route);
}

bool routing_is_local(int fd, const struct ip *ip)
{
	struct kernel_route route;

	return routing_find(fd, &(struct ip){ 0 }, ip, &route) && route.is_local;
}
