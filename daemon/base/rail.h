/* A rail is one device address that moves unreliable datagrams, in batches. Drivers implement
 * this and the link uses it; neither sees more of the other. One thread; no call may block. */
#pragma once

#include "daemon/base/counters.h"
#include "daemon/base/ip.h"

#include <stddef.h>

enum { RAIL_NAME_MAX = 48, RAIL_ADDRESS_MAX = 64 };

enum channel { CHANNEL_PRIORITY, CHANNEL_DATA, CHANNEL_COUNT };

/* No packet on the priority channel is longer. */
enum { PRIORITY_PACKET_MAX = 768 };

/* Only rails of one kind can talk to each other; the link knows no more of kinds. The values travel
 * in the hello. */
enum rail_kind {
	RAIL_UDP = 1,
	RAIL_FABRIC_UDP,
	RAIL_FABRIC_USNIC,
	RAIL_FABRIC_VERBS,
	RAIL_FABRIC_EFA,
	RAIL_DAPL,
};

/* Data takes the lowest tier that works. The values travel in the hello. */
enum rail_tier {
	TIER_HARDWARE,
	TIER_EMULATED, /* a device library over the kernel's sockets */
	TIER_KERNEL,   /* the kernel's own IP stack, which also carries handshakes */
};

/* What a peer learns of a rail. */
struct rail_info {
	enum rail_kind kind;
	enum rail_tier tier;
	struct ip ip;	     /* none where the device has no IP address */
	uint8_t prefix_bits; /* over all 128 bits */
	uint32_t speed_mbps; /* 0 if unknown */
	uint32_t packet_max;
	uint8_t address_len;
	uint8_t address[RAIL_ADDRESS_MAX]; /* the driver's own, for both channels */
};

/* The way from a rail to one remote rail. Each driver extends it. */
struct route {
	struct rail *rail;
	uint32_t packet_max; /* where the driver knows this way's own limit; else 0 */
	bool excluded;	     /* it crosses a device that may carry no flow's bytes */
};

/* The two ends of a way through the kernel's IP stack. */
struct ends {
	struct ip local, remote;
	uint16_t port; /* the remote one, if NAT has made it differ from ours; else 0 */
};

static inline bool ends_equal(const struct ends *a, const struct ends *b)
{
	return ip_equal(&a->local, &b->local) && ip_equal(&a->remote, &b->remote) &&
	       a->port == b->port;
}

/* Room that a driver lends for packets: the i-th goes at base + i * stride. */
struct burst {
	uint8_t *base;
	size_t stride;
	unsigned capacity;
};

/* Packets received back to back: each is @packet_len long, except that the last may be shorter.
 * The receiver may overwrite them, and they last until it returns. */
struct arrival {
	uint8_t *bytes;
	size_t len;
	size_t packet_len;
	struct ip from, to; /* TIER_KERNEL only */
	uint16_t port;	    /* as in struct ends */
};

static inline struct ends arrival_ends(const struct arrival *arrival)
{
	return (struct ends){ arrival->to, arrival->from, arrival->port };
}

struct rail_receiver {
	/* Returns whether any of the packets came from a peer, and not from a stranger. */
	bool (*receive)(struct rail_receiver *receiver, const struct arrival *arrival);
};

struct rail_ops {
	/* Returns at once, or NULL. Until the route works, claim() refuses or packets are lost. */
	struct route *(*route_open)(struct rail *rail, const struct rail_info *remote);
	/* TIER_KERNEL only. With no local address, packets leave from wherever the kernel likes.
	 * NULL: the local address is not this host's, or none that we listen on can reach. */
	struct route *(*route_between)(struct rail *rail, const struct ends *ends);
	void (*route_close)(struct route *route);
	/* Lends room for packets of up to @packet_len. False: none now; poll() and try again.
	 * The loan ends with send(), or unused with the next call on the rail. */
	bool (*claim)(struct route *route, enum channel channel, size_t packet_len,
		      struct burst *burst);
	/* Sends @count packets from the last claim, all of its length but the last. */
	void (*send)(struct route *route, enum channel channel, unsigned count, size_t last_len);
	/* Pushes out whatever send() has held back. */
	void (*flush)(struct rail *rail);
	/* Does a bounded amount of work, priority channel first, and returns whether there was
	 * any. The receiver may make any call here but poll() and close(). */
	bool (*poll)(struct rail *rail, struct rail_receiver *receiver);
	/* Arms wait_fd. False: there is work, so poll() instead of sleeping. */
	bool (*prepare_sleep)(struct rail *rail);
	void (*visit_counters)(const struct rail *rail, struct counter_visitor *visitor);
	void (*close)(struct rail *rail);
};

struct rail {
	const struct rail_ops *ops;
	struct rail_info info;
	char name[RAIL_NAME_MAX]; /* the device, as operators know it */
	int wait_fd;		  /* readable when there is work; -1 if the device must be polled */
	bool one_queue; /* both channels share it, so control frames may as well ride on data */
};
