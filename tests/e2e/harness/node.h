/* Nodes: each is a real xportd with a socket, an address and a log of its own. The nodes of one
 * test share a cluster key, in the scratch folder's file "key", and a private UDP port. */
#pragma once

#include "libclient/xport.h"
#include "tests/e2e/harness/process.h"

enum { NODE_SETTINGS_MAX = 64 };

struct node {
	const char *name;    /* "node1"; also the folder of its socket */
	const char *address; /* 127.0.0.N, or 10.77.0.N for a host */
	const char *socket;
	const char *log;
	const char *wrapper; /* words put before the daemon's command line, or NULL */
	pid_t pid;	     /* 0 while no daemon runs */
	int netns;	     /* -1 on loopback */
	const char *settings[NODE_SETTINGS_MAX];
	size_t setting_count;
};

/* A node on a loopback address, not yet started. */
struct node *node_new(void);
/* A node in a network namespace of its own, not yet started. Its interface "wire" leads to a
 * switch that joins all hosts. Needs root. */
struct node *node_new_host(void);
/* Adds a SECTION.KEY=VALUE for the next start. The last one wins. */
void node_set(struct node *node, const char *format, ...) PRINTF_LIKE(2);
uint16_t node_udp_port(void);

/* Starts the daemon, waits until it answers, and returns @node. */
struct node *node_start(struct node *node);
/* Starts the daemon and does not wait. */
void node_spawn(struct node *node);
/* Sends SIGTERM. The daemon must exit with 0. */
void node_stop(struct node *node);
void node_kill(struct node *node);
/* Ends the daemon with SIGTERM or SIGKILL, and starts another. */
void node_restart(struct node *node, int signal);
/* The process that holds the node's descriptor store, or 0. */
pid_t node_keeper(const struct node *node);
/* Kills daemon and keeper, as a reboot would. */
void node_lose_state(struct node *node);

/* Opens an endpoint, which must succeed. @options may be NULL. */
struct xport *node_open(const struct node *node, uint16_t port,
			const struct xport_options *options);
/* A port of @node, as any node can name it. */
struct xport_addr node_addr(const struct node *node, uint16_t port);
/* One value of `xportctl stats --json`. */
uint64_t node_counter(const struct node *node, const char *name);
bool node_logged(const struct node *node, const char *words);

/* Moves this process to @node: its network namespace and $XPORT_SOCKET. Children follow. */
void node_enter(const struct node *node);
void node_enter_network(const struct node *node);
/* shell(), on @node. */
char *node_shell(const struct node *node, const char *format, ...) PRINTF_LIKE(2);

/* These need hosts. */
/* Drops the frames arriving on "wire" that an nftables expression matches; NULL drops none. */
void node_drop(const struct node *node, const char *match);
/* Drops that share of the IP frames arriving on "wire". */
void node_lose(const struct node *node, unsigned percent);
/* Joins two hosts by one more veth pair, called @interface at both ends: up, with no address. */
void node_wire(const struct node *a, const struct node *b, const char *interface);

/* For the harness: stops the daemons that still run, which must all be in good health. */
void nodes_finish(void);
