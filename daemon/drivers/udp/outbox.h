/* Packets on their way to the kernel. A run of them for one route leaves as one UDP_SEGMENT burst,
 * and short runs wait to share a sendmmsg(). A full socket holds packets back; any other refusal
 * is counted, and is loss. */
#pragma once

#include "daemon/drivers/udp/counters.h"
#include "daemon/drivers/udp/socket.h"
#include "daemon/rail.h"

#include <stdalign.h>

enum {
	OUTBOX_RUNS = 32,
	/* With its headers a run must fit an IP packet, and stay under a device's gso_max_size. */
	RUN_BYTES_MAX = 65000,
	RUN_PACKETS_MAX = 64,
	/* Holding more than this saves little, and lets it fall out of the cache. */
	OUTBOX_HOLD_BYTES = 16384,
};

/* How packets leave for one destination. */
struct envelope {
	int fd;
	bool segments;	  /* cleared once the kernel refuses a burst */
	socklen_t to_len; /* 0 on a connected socket */
	union socket_address to;
	size_t control_len;
	alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

struct run {
	struct envelope *envelope;
	struct iovec bytes;
	size_t packet_len;
	bool refused; /* as a burst */
};

struct outbox {
	struct udp_counters *counters;
	struct run runs[OUTBOX_RUNS];
	unsigned first, end; /* the runs not yet sent */
	size_t used;	     /* of bytes */
	struct burst claimed;
	bool stalled;
	alignas(64) uint8_t bytes[OUTBOX_HOLD_BYTES + RUN_BYTES_MAX];
};

/* @from is none where the socket's own address, or the kernel's choice, will do. */
void envelope_init(struct envelope *envelope, const struct udp_socket *sock, const struct ip *from,
		   const struct ip *to, uint16_t port);

/* These are a rail's claim(), send() and flush(). */
bool outbox_claim(struct outbox *outbox, size_t packet_len, struct burst *burst);
void outbox_send(struct outbox *outbox, struct envelope *envelope, unsigned count, size_t last_len);
void outbox_flush(struct outbox *outbox);
/* Sends or drops what waits for @envelope, so that it may be freed. */
void outbox_release(struct outbox *outbox, const struct envelope *envelope);
