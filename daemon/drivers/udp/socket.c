#include "daemon/drivers/udp/socket.h"
#include "daemon/base/log.h"
#include "daemon/base/util.h"

#include <errno.h>
#include <linux/sock_diag.h>

#ifndef SO_BINDTOIFINDEX
#define SO_BINDTOIFINDEX 62
#endif

bool ip_is_wildcard(const struct ip *ip)
{
	static const struct ip any_v4 = { { [10] = 0xff, [11] = 0xff } };

	return ip_is_none(ip) || ip_equal(ip, &any_v4);
}

socklen_t socket_address_set(union socket_address *address, sa_family_t family, const struct ip *ip,
			     uint16_t port)
{
	if (family == AF_INET) {
		address->v4 = (struct sockaddr_in){ .sin_family = family, .sin_port = htons(port) };
		memcpy(&address->v4.sin_addr, ip->bytes + V4_OFFSET, sizeof(address->v4.sin_addr));
		return sizeof(address->v4);
	}
	address->v6 = (struct sockaddr_in6){ .sin6_family = family, .sin6_port = htons(port) };
	memcpy(&address->v6.sin6_addr, ip, sizeof(*ip));
	return sizeof(address->v6);
}

static bool set_option(int fd, int level, int name, int value)
{
	return !setsockopt(fd, level, name, &value, sizeof(value));
}

static int get_option(int fd, int level, int name)
{
	int value;
	socklen_t len = sizeof(value);

	return getsockopt(fd, level, name, &value, &len) ? 0 : value;
}

static int bind_to(int fd, sa_family_t family, const struct ip *ip, uint16_t port)
{
	union socket_address address;

	return bind(fd, &address.any, socket_address_set(&address, family, ip, port));
}

/* PMTUDISC_PROBE never fragments and ignores what ICMP claims: the link measures each path. */
static bool set_ip_options(int fd, enum socket_reach reach, bool wildcard)
{
	if ((reach & REACH_V4) && !set_option(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE))
		return false;
	if (reach == REACH_V4)
		return set_option(fd, SOL_IP, IP_PKTINFO, wildcard);
	return set_option(fd, SOL_IPV6, IPV6_V6ONLY, reach == REACH_V6) &&
	       set_option(fd, SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE) &&
	       set_option(fd, SOL_IPV6, IPV6_RECVPKTINFO, wildcard);
}

static int open_bound(struct udp_socket *sock, const struct ip *ip, enum socket_reach reach,
		      uint16_t port, bool shares_port)
{
	sa_family_t family = reach == REACH_V4 ? AF_INET : AF_INET6;
	struct ip bound = ip_is_wildcard(ip) ? (struct ip){ 0 } : *ip;
	AUTO_CLOSE int fd = socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || !set_ip_options(fd, reach, ip_is_none(&bound)) ||
	    (shares_port && !set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1)) ||
	    bind_to(fd, family, &bound, port) < 0)
		return -errno;
	*sock = (struct udp_socket){
		.family = family,
		.reach = reach,
		.ip = bound,
		.port = port,
		/* A kernel that predates it would ignore the control message and send one giant. */
		.segments = set_option(fd, SOL_UDP, UDP_SEGMENT, 0),
	};
	sock->fd = take_fd(&fd);
	return 0;
}

int udp_socket_open(struct udp_socket *sock, const struct ip *ip, enum socket_reach reach,
		    uint16_t port)
{
	int error = open_bound(sock, ip, reach, port, false);

	if (!error)
		udp_socket_coalesce(sock);
	return error;
}

void udp_socket_coalesce(struct udp_socket *sock)
{
	sock->coalesces = set_option(sock->fd, SOL_UDP, UDP_GRO, 1);
}

/* The port is shared only for the moment, so that it stays ours alone. */
int udp_socket_open_beside(struct udp_socket *sock, const struct udp_socket *listener,
			   const struct ip *ip)
{
	set_option(listener->fd, SOL_SOCKET, SO_REUSEPORT, 1);
	int error = open_bound(sock, ip, reach_of(ip), listener->port, true);
	set_option(listener->fd, SOL_SOCKET, SO_REUSEPORT, 0);
	if (error)
		return error;
	set_option(sock->fd, SOL_SOCKET, SO_REUSEPORT, 0);
	udp_socket_size_buffers(sock, listener->buffer_size, false);
	return 0;
}

/* It is bound to a multicast group that nobody joins, so it never takes a packet from the listener.
 * The group follows the listener's address, since other daemons may have the port at theirs. */
int udp_socket_open_sender(const struct udp_socket *listener, enum socket_reach reach)
{
	struct udp_socket sock = { .fd = -1 };
	struct ip group;

	ip_parse(&group, reach == REACH_V4 ? "239.0.0.0" : "ff15::");
	memcpy(group.bytes + V4_OFFSET + 1, listener->ip.bytes + V4_OFFSET + 1, 3);
	return udp_socket_open_beside(&sock, listener, &group) ?: sock.fd;
}

bool udp_socket_pin(const struct udp_socket *sock, int ifindex)
{
	return !ifindex || set_option(sock->fd, SOL_SOCKET, SO_BINDTOIFINDEX, ifindex);
}

bool udp_socket_connect(const struct udp_socket *sock, const struct ip *ip, uint16_t port)
{
	union socket_address address;

	return !connect(sock->fd, &address.any,
			socket_address_set(&address, sock->family, ip, port));
}

void udp_socket_size_buffers(struct udp_socket *sock, size_t size, bool warn)
{
	static const struct {
		int option, privileged_option;
		const char *name, *sysctl;
	} buffers[] = {
		{ SO_RCVBUF, SO_RCVBUFFORCE, "receive", "net.core.rmem_max" },
		{ SO_SNDBUF, SO_SNDBUFFORCE, "send", "net.core.wmem_max" },
	};
	int wanted = (int)MIN(size, INT_MAX / 2);

	sock->buffer_size = size;
	for (size_t i = 0; i < COUNT_OF(buffers); i++) {
		if (!set_option(sock->fd, SOL_SOCKET, buffers[i].privileged_option, wanted))
			set_option(sock->fd, SOL_SOCKET, buffers[i].option, wanted);
		/* The kernel doubles the size, to cover its own bookkeeping. */
		int granted = get_option(sock->fd, SOL_SOCKET, buffers[i].option) / 2;
		if (warn && granted < wanted)
			log_warning("the kernel caps the UDP %s buffer at %d bytes, which may slow "
				    "bulk transfers; to lift it: sysctl -w %s=%d",
				    buffers[i].name, granted, buffers[i].sysctl, wanted);
	}
}

uint64_t udp_socket_drops(const struct udp_socket *sock)
{
	uint32_t memory[SK_MEMINFO_VARS] = { 0 };
	socklen_t len = sizeof(memory);

	getsockopt(sock->fd, SOL_SOCKET, SO_MEMINFO, memory, &len);
	return memory[SK_MEMINFO_DROPS];
}
