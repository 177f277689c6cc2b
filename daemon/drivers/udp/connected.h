/* While nearly all packets come from one peer, they take a socket that is connected to it. That
 * spares the kernel a route lookup at each end. One such socket for every busy peer would need
 * epoll to find the readable one, which costs more than it saves.
 *
 * Until a burst of packets comes it does without UDP_GRO, so that a plain recv() can read it.
 *
 * It shares the listening port, so the wire looks the same. It is never slept on: it closes when
 * the daemon sleeps, the peer falls silent or others speak up. All zero is a closed one. */
#pragma once

#include "daemon/base/rail.h"
#include "daemon/drivers/udp/socket.h"

enum connected_state {
	CONNECTED_CLOSED,
	CONNECTED_OPENING, /* the listener may still hold earlier packets of the peer */
	CONNECTED_OPEN,
	CONNECTED_DRAINING,
};

struct connected {
	enum connected_state state;
	struct ends ends; /* while closed, the candidate */
	int ifindex;	  /* that packets to it must leave by, or 0 */
	int lead;	  /* of its packets over all others' */
	bool has_had_burst;
	uint64_t heard_ns;
	struct udp_socket sock;
};

/* @arrival came from a peer, and not from a stranger. */
void connected_count_arrival(struct connected *connected, const struct arrival *arrival);
/* Many packets came in one poll. */
void connected_note_burst(struct connected *connected);
/* Notes that packets are leaving, and returns whether they may take this socket. */
bool connected_takes(struct connected *connected, const struct ends *ends, int ifindex);
bool connected_is_earned(const struct connected *connected);
bool connected_is_spent(const struct connected *connected, uint64_t now_ns);

/* @listener has the local end. If the kernel refuses, the socket must be earned again. */
void connected_open(struct connected *connected, const struct udp_socket *listener,
		    uint64_t now_ns);
/* Leaves further packets to the listener. What has been queued can still be read. */
void connected_drain(struct connected *connected);
void connected_close(struct connected *connected);
