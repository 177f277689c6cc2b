/* The mesh: this node's links to other nodes, with their handshakes, windows and paths.
 *
 * It is given packets and the time, sends through rails, and returns a deadline. It owns no socket
 * and reads no clock, so the same code runs in a simulation. One thread; time never goes back. */
#pragma once

#include "daemon/base/rail.h"
#include "daemon/link/handshake/random.h"
#include "daemon/link/stream.h"

enum { MESH_RAILS_MAX = 8 };

struct cluster_key;

struct mesh_settings {
	uint64_t peer_timeout_ns;
	uint64_t idle_timeout_ns; /* after which a link without streams goes */
	uint64_t rekey_interval_ns;
	uint64_t rekey_bytes; /* sent under one key; 0 gives the most, which is 32 GiB */
	bool encrypt;	      /* false: clear text, and no key is needed */
	bool udp_data;	      /* false: kernel UDP carries hellos and upkeep, but no flow's bytes */
	bool compare_subnet;  /* pair hardware rails only within a subnet */
};

/* @home is kernel UDP on every listening address. It carries hellos to any routable address, and
 * it alone needs route_between(). It, @host and @random outlive the mesh. NULL: no memory. */
struct mesh *mesh_new(const struct mesh_settings *settings, struct rail *home,
		      struct stream_host *host, uint64_t node_id, struct mesh_random *random);
/* Closes all routes and frees all streams, with no callback. */
void mesh_free(struct mesh *mesh);
/* Only the timeouts and the limits for rekeying may change. */
void mesh_configure(struct mesh *mesh, const struct mesh_settings *settings);
/* Copies the keys: the first is offered and any is accepted. Links move to the first key without
 * a pause, and one that is still under a removed key starts afresh. Returns 0 or -ENOMEM. */
int mesh_set_keys(struct mesh *mesh, const struct cluster_key *keys, size_t count);

/* Offers @rail to peers: a device, or one address of a kernel interface. -ENOSPC: too many. */
int mesh_add_rail(struct mesh *mesh, struct rail *rail);
/* Closes its routes, after which the caller may close it. */
void mesh_remove_rail(struct mesh *mesh, struct rail *rail);

/* Takes what a rail's poll() found. It sends nothing but answers to hellos, and makes the host's
 * in_ and out_ callbacks. Returns whether any was a link's own. */
bool mesh_receive(struct mesh *mesh, const struct arrival *arrival, uint64_t now_ns);
/* Runs due timers, sends a bounded amount, and flushes the rails that it used. Returns whether it
 * sent anything. It costs a few loads when there is nothing to do. */
bool mesh_transmit(struct mesh *mesh, uint64_t now_ns);
/* When mesh_transmit() is next needed: NEVER, or 0 while it has work or a link uses a rail that
 * must be polled. Deadlines are tens of microseconds apart under load. */
uint64_t mesh_deadline(const struct mesh *mesh);

/* Makes a link to @ip if need be and probes each of its paths afresh. The peer's view says
 * `pinging` until that is done, which takes at most about two seconds. Returns 0 or -ENOMEM. */
int mesh_ping(struct mesh *mesh, const struct ip *ip);

void mesh_visit_counters(const struct mesh *mesh, struct counter_visitor *visitor);
