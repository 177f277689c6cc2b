/* Packets on their way to the kernel. A burst for one route leaves as one UDP_SEGMENT message, and
 * short bursts wait to share a sendmmsg(). Whatever the kernel refuses is counted, and is loss.
 *
 * A full socket is never waited for. The kernel charges a packet to its socket until it has left
 * the device, so packets that wait for a dead host's ARP reply, or in a slow interface's queue,
 * would hold up every other peer. What a socket has no room for leaves by an *overflow* socket on
 * the same port, which is replaced when it fills in turn. Congestion control, and not the send
 * buffer, bounds what is queued. */
#pragma once

#include "daemon/base/rail.h"
#include "daemon/drivers/udp/counters.h"
#include "daemon/drivers/udp/socket.h"

#include <stdalign.h>

enum {
	OUTBOX_BURSTS = 32,
	/* With its headers a burst must fit an IP packet, and stay under a device's gso_max_size.
	 */
	BURST_BYTES_MAX = 65000,
	/* The kernel's limit is 64, but older ones count the headers against it. */
	BURST_SEGMENTS_MAX = 63,
	/* Holding more than this saves little, and lets it fall out of the cache. */
	OUTBOX_HOLD_BYTES = 16384,
};

/* How packets leave for one destination. */
struct destination {
	const struct udp_socket *listener;
	bool segments; /* cleared once the kernel refuses a burst */
	socklen_t to_len;
	union socket_address to;
	size_t control_len;
	alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

struct queued_burst {
	struct destination *destination;
	int fd; /* the listener's, or that of a socket connected to the destination */
	struct iovec bytes;
	size_t packet_len;
	bool refused; /* as one message */
};

struct outbox {
	struct udp_counters *counters;
	struct queued_burst bursts[OUTBOX_BURSTS];
	unsigned first, end; /* the bursts not yet sent */
	size_t used;	     /* of bytes */
	struct burst claimed;
	int overflow_fds[2]; /* for IPv4 and IPv6; -1 until needed */
	alignas(64) uint8_t bytes[OUTBOX_HOLD_BYTES + BURST_BYTES_MAX];
};

/* The kernel picks the source if @ends has none, and the interface if @ifindex is 0. */
void destination_init(struct destination *destination, const struct udp_socket *listener,
		      const struct ends *ends, int ifindex);

void outbox_init(struct outbox *outbox, struct udp_counters *counters);
void outbox_close(struct outbox *outbox);
/* These are a rail's claim(), send() and flush(). Flush before a destination or @fd goes. */
struct burst outbox_claim(struct outbox *outbox, size_t packet_len);
void outbox_send(struct outbox *outbox, struct destination *destination, int fd, unsigned count,
		 size_t last_len);
void outbox_flush(struct outbox *outbox);
