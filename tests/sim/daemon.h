/* The daemon's own endpoints, flows, offers and ledger, as the program of a simulated node.
 *
 * Clients are the real library, in this process. The descriptor store and the network are
 * stand-ins, and the C library's clock, random numbers and waits are replaced with the world's. A
 * crash abandons the daemon's memory, so each world needs a process of its own. */
#pragma once

#include "libclient/xport.h"
#include "tests/sim/world.h"

/* A client that waits lets the world run for so long before it looks again. */
#define WAIT_STEP_NS USEC(50)

struct crash_plan {
	uint64_t first_store; /* to the ledgers, counting from 1; 0: no crash */
	unsigned more;	      /* crashes after that one, at stores that the seed picks */
};

/* What the clients of a world do. */
struct clients_script {
	void (*make_up)(struct world *world);
	/* Gives each client a turn, and returns whether any has more to do. */
	bool (*run)(void);
	void (*print)(void);
	void (*close)(void);
	const uint64_t *steps; /* rises while they get on */
};

/* Makes a world of two running daemons, with their sockets in the working directory. NULL if this
 * processor cannot count stores. */
struct world *daemons_open(uint64_t seed, struct crash_plan plan);
/* Use this for world_run(). A daemon that crashes meanwhile is started again soon. */
void daemons_run(uint64_t span_ns);

struct xport *daemon_attach(const struct node *node, uint16_t port);
struct xport *daemon_attach_with(const struct node *node, uint16_t port,
				 struct xport_options options);
/* Cuts its connection with no farewell, as its death would. It must not be used again. */
void daemon_kill_client(struct xport *ep);
struct feeds *daemon_feeds(const struct node *node);
unsigned daemons_crash_count(void);
/* The ledger's live records, and the descriptors that are stored for them. */
unsigned daemon_leftovers(const struct node *node);
