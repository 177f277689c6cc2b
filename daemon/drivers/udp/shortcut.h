/* While nearly all packets come from one peer, they take a socket that is connected to it. That
 * spares the kernel a route lookup at each end, which is a quarter of a small packet's cost.
 *
 * Until a run of packets comes it does without UDP_GRO, so that a plain recv() can read it.
 *
 * It shares the listening port, so the wire looks the same. It is never slept on: it closes when
 * the daemon dozes, the peer falls silent or others speak up. All zero is a closed one. */
#pragma once

#include "daemon/drivers/udp/outbox.h"

struct ends {
	struct ip local, remote;
};

enum shortcut_state {
	SHORTCUT_CLOSED,
	SHORTCUT_OPENING, /* the listener may still hold earlier packets of the peer */
	SHORTCUT_OPEN,
	SHORTCUT_DRAINING,
};

struct shortcut {
	enum shortcut_state state;
	struct ends ends; /* while closed, the candidate */
	int lead;	  /* of their packets over all others' */
	bool has_had_run;
	uint64_t heard_ns;
	struct udp_socket sock;
	struct envelope envelope;
};

void shortcut_count_arrival(struct shortcut *shortcut, const struct arrival *arrival);
/* Many packets came in one poll. */
void shortcut_note_run(struct shortcut *shortcut);
bool shortcut_is_earned(const struct shortcut *shortcut);
bool shortcut_is_spent(const struct shortcut *shortcut, uint64_t now_ns);
bool shortcut_joins(const struct shortcut *shortcut, const struct ends *ends);

/* @listener has the local end. If the kernel refuses, the shortcut must be earned again. */
void shortcut_open(struct shortcut *shortcut, const struct udp_socket *listener, uint16_t port,
		   uint64_t now_ns);
/* Leaves further packets to the listener. What has been queued can still be read. */
void shortcut_drain(struct shortcut *shortcut, uint16_t port);
void shortcut_close(struct shortcut *shortcut);
