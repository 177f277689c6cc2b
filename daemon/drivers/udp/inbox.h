/* Room for what one recvmmsg() brings: single packets, or bursts that UDP_GRO has joined. */
#pragma once

#include "daemon/drivers/udp/connected.h"
#include "daemon/drivers/udp/counters.h"

#include <stdalign.h>

enum { INBOX_SLOTS = 32 };

struct inbox_slot {
	struct iovec room;
	union socket_address from;
	alignas(struct cmsghdr)
		uint8_t control[CMSG_SPACE(sizeof(struct in6_pktinfo)) + CMSG_SPACE(sizeof(int))];
};

struct inbox {
	struct udp_counters *counters;
	struct connected *connected; /* is told of each peer's arrival */
	unsigned batch;		     /* how many slots the next call may fill */
	struct mmsghdr headers[INBOX_SLOTS];
	struct inbox_slot slots[INBOX_SLOTS];
	/* Only what packets touch becomes resident. The odd length spreads the slots over the
	 * cache. */
	alignas(64) uint8_t bytes[INBOX_SLOTS][65536 + 1536];
};

void inbox_init(struct inbox *inbox, struct connected *connected, struct udp_counters *counters);
/* Each passes a bounded amount from @sock to @receiver, and returns whether there was any. Where
 * there is likely no more than one, asking for one is cheaper. */
bool inbox_receive(struct inbox *inbox, const struct udp_socket *sock,
		   struct rail_receiver *receiver);
bool inbox_receive_one(struct inbox *inbox, const struct udp_socket *sock,
		       struct rail_receiver *receiver);
