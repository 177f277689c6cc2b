/* The descriptor store keeps descriptors open while no daemon runs: systemd's when the daemon is
 * its service, otherwise a small keeper process. What store_put() has returned for survives a
 * SIGKILL at the next instruction. */
#pragma once

#include <stddef.h>

enum { STORE_NAME_MAX = 40 };

struct store;
struct event_base;

struct stored_fd {
	char name[STORE_NAME_MAX];
	int fd;
};

struct store_contents {
	struct stored_fd *fds; /* the caller frees the array and owns the descriptors */
	size_t count;
	int listener; /* the listening control socket: inherited, or newly bound */
};

/* Becomes the one daemon of @socket_path, and takes over what the last one left. Logs the cause
 * of any failure. -EADDRINUSE: another daemon is running there. */
int store_open(struct store **store, const char *socket_path, struct event_base *events,
	       struct store_contents *contents);
/* The store keeps its own copy of @fd. Names are letters, digits and '-'. One that starts with
 * "client-" is a client's socket, which the store may drop once the client has hung up. */
int store_put(struct store *store, const char *name, int fd);
void store_drop(struct store *store, const char *name);
/* Leaves what is stored for the next daemon. */
void store_close(struct store *store);
