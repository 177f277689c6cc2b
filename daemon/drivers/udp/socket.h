/* One bound UDP socket. */
#pragma once

#include "daemon/base/ip.h"

#include <netinet/udp.h>
#include <stddef.h>
#include <sys/socket.h>

#ifndef UDP_SEGMENT
#define UDP_SEGMENT 103
#endif
#ifndef UDP_GRO
#define UDP_GRO 104
#endif

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

enum socket_reach { REACH_V4 = 1, REACH_V6 = 2, REACH_BOTH = REACH_V4 | REACH_V6 };

struct udp_socket {
	int fd;
	sa_family_t family;
	enum socket_reach reach;
	struct ip ip; /* none for a wildcard */
	uint16_t port;
	size_t buffer_size; /* as asked for */
	bool segments;	    /* the kernel knows UDP_SEGMENT */
	bool coalesces;	    /* UDP_GRO is on */
};

static inline enum socket_reach reach_of(const struct ip *ip)
{
	return ip_is_v4(ip) ? REACH_V4 : REACH_V6;
}

bool ip_is_wildcard(const struct ip *ip);
/* Returns the length of @address. */
socklen_t socket_address_set(union socket_address *address, sa_family_t family, const struct ip *ip,
			     uint16_t port);

/* Binds to @ip, or to all addresses in @reach if it is a wildcard. Returns 0 or -errno. */
int udp_socket_open(struct udp_socket *sock, const struct ip *ip, enum socket_reach reach,
		    uint16_t port);
/* Binds to @ip on @listener's port, and takes its buffer size. It does not coalesce. Returns 0 or
 * -errno. */
int udp_socket_open_beside(struct udp_socket *sock, const struct udp_socket *listener,
			   const struct ip *ip);
/* A socket on @listener's port that sends to @reach and receives nothing. Returns it, or -errno. */
int udp_socket_open_sender(const struct udp_socket *listener, enum socket_reach reach);
/* Has its packets leave by that interface, if not 0. */
bool udp_socket_pin(const struct udp_socket *sock, int ifindex);
void udp_socket_coalesce(struct udp_socket *sock);
bool udp_socket_connect(const struct udp_socket *sock, const struct ip *ip, uint16_t port);
/* Logs a limit that the kernel imposes, if @warn. */
void udp_socket_size_buffers(struct udp_socket *sock, size_t size, bool warn);
/* How many packets or runs the kernel had no room for. */
uint64_t udp_socket_drops(const struct udp_socket *sock);
