/* An endpoint, as the library's modules share it. All of it is guarded by its lock. */
#pragma once

#include "libclient/addr.h"
#include "libclient/lock.h"
#include "shm/segment.h"
#include "shm/slot_table.h"
#include "shm/wait_policy.h"
#include "shm/writer.h"

#include <errno.h>
#include <sys/queue.h>

/* One segment. It outlives the connection that brought it while flows still refer to it. */
struct attachment {
	struct mapping mapping;
	struct segment *segment;
	struct allocator allocator;
	struct arena inbound;
	struct slot_table outflows, inflows;
	uint32_t out_slot_count; /* ever used */
	uint32_t *spare_slots, spare_count;
	uint32_t told;
	uint64_t number; /* rises with each attachment of the endpoint */
	unsigned references;
	bool lost;
};

struct sending {
	struct xport_addr last_to;
	struct outflow *last; /* the flow for last_to */
	struct destination *destinations;
	struct refusal *refusals;
	bool has_refused, flush_refused;
	uint64_t flush_tickets;
	struct ringer ringer;
	struct outflow *reserved;
	struct xport_addr reserved_to;
	size_t reserved_len;
};

/* The reader's place when it last caught up with a box's writer. */
struct trail {
	uint64_t sent, position, since_ns;
};

struct receiving {
	struct inflow *current; /* the first of the ready flows, which form a ring */
	unsigned turn;		/* messages that it may still give before the next flow's turn */
	unsigned ready_count;
	bool polls_first; /* a message from `current` is likely within microseconds */
	struct trail trail;
	uint64_t released_bytes; /* of all flows */
	struct origin *origins;
	struct inflow *viewed;
	uint32_t viewed_len;
	unsigned turn_after_view;
	void *assembled; /* the viewed message, if it lay in pieces */
};

struct doorbell {
	bool has_rung;
	uint64_t emptied_at;
};

struct waiting {
	int poller,
		kick;	 /* epoll on the socket and doorbells; an eventfd that ends a sleep in it */
	bool has_leader; /* a thread sleeps in the poller, and the others on `stirs` */
	unsigned sleepers, progress_waiters;
	word32 stirs;
	uint32_t epoch;
	uint64_t arms;
	uint64_t spin_ns; /* how long the next wait polls */
	uint64_t checked_ns, heard_ns;
	uint64_t progress, checked_progress; /* calls that succeeded */
	struct wait_policy policy;
};

/* What xport_fd() gives out: an epoll on the poller and these two. */
struct descriptor {
	int fd, flag, timer;
	bool armed, fired;
	uint64_t timer_ns;
};

struct connection {
	int socket;
	struct doorbell doorbell;
	int error; /* why there is no attachment */
	uint64_t retry_ns, retry_delay_ns;
	unsigned losses;
	bool any_port;
};

struct xport {
	struct lock lock;
	struct sending sending;
	struct receiving receiving;
	struct attachment *attachment; /* NULL while no daemon knows the endpoint */
	struct xport_addr self;
	struct xport_options options;
	struct connection connection;
	struct waiting waiting;
	struct descriptor descriptor;
	LIST_HEAD(, fast_box) boxes;
	STAILQ_HEAD(, event) events;
	bool inherited;
	LIST_ENTRY(xport) in_process;
};

/* Takes the lock, unless @ep cannot be used. */
int endpoint_enter(struct xport *ep);
void endpoint_leave(struct xport *ep);
/* Acts on the daemon's news. */
void endpoint_catch_up(struct xport *ep);

/* Brackets a change of the connection's socket, which a forked child must not keep open. */
void endpoints_hold_forks(void);
void endpoints_allow_forks(void);
