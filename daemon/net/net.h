/* The daemon's network side: keys, drivers and the mesh, joined to the event loop. */
#pragma once

#include "daemon/base/counters.h"
#include "daemon/link/stream.h"
#include "shm/node_addresses.h"

struct config;
struct event_base;
struct net;

/* Logs the cause of any failure. Without a key it succeeds, opens no port and has no mesh.
 * A rail that becomes readable only has to end the event loop's wait: net_receive() follows. */
int net_open(struct net **opened, const struct config *config, struct event_base *events,
	     struct stream_host *host, uint64_t node_id);
void net_close(struct net *net);
/* Reads the keys again, and opens the network if the first has appeared. @config outlives it. */
int net_reload(struct net *net, const struct config *config);

/* NULL while the network is closed. */
struct mesh *net_mesh(const struct net *net);
/* Whether net.listen covers @ip. */
bool net_is_local(struct net *net, const struct ip *ip);
/* The addresses that are local, and a number that rises when they change. */
struct node_addresses net_own_addresses(const struct net *net);
uint64_t net_addresses_version(const struct net *net);

/* The two halves of a turn of the data loop. Each is bounded, and returns whether it did work.
 * net_transmit() also runs the timers that are due. */
bool net_receive(struct net *net, uint64_t now_ns);
bool net_transmit(struct net *net, uint64_t now_ns);
/* Readies the rails for sleep and returns when to wake: NEVER, or at most @now_ns to stay up. */
uint64_t net_prepare_sleep(struct net *net, uint64_t now_ns);

void net_visit_counters(const struct net *net, struct counter_visitor *visitor);
