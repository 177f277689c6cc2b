/* The descriptor store keeps descriptors open while no daemon runs: systemd's when the daemon is
 * its service, otherwise a small keeper process. What store_put() has returned for survives a
 * SIGKILL at the next instruction. */
#pragma once

#include <stddef.h>

enum { STORE_NAME_MAX = 40 };

/* A client's socket, and what may hold its messages. A keeper stays for the first two. */
#define CLIENT_PREFIX "client-"
#define SEGMENT_PREFIX "segment-"
#define BOX_PREFIX "box-"

struct config;
struct event_base;
struct store;

struct stored_fd {
	char name[STORE_NAME_MAX];
	int fd;
};

struct store_contents {
	struct stored_fd *fds; /* the caller frees the array and owns the descriptors */
	size_t count;
	int listener; /* the listening control socket, non-blocking; the store closes it */
};

/* Becomes the one daemon of @socket_path, and takes over what the last one left. Logs the cause
 * of any failure. -EADDRINUSE: another daemon is running there. */
int store_open(struct store **store, const char *socket_path, const struct config *config,
	       struct event_base *events, struct store_contents *contents);
/* Applies the socket's group and mode and the keeper's timeout. Logs the cause of any failure. */
int store_configure(struct store *store, const struct config *config);
/* The store gets its own copy of @fd, but the caller too must keep it open until store_drop(), as
 * with each that it took over: a keeper that dies is replaced and filled again from them.
 *
 * Names are small letters, digits and '-'. -ENOSPC: systemd has no room for it or its name. Short
 * numbers make the most of that room. */
int store_put(struct store *store, const char *name, int fd);
void store_drop(struct store *store, const char *name);
/* Leaves what is stored for the next daemon. */
void store_close(struct store *store);
/* Closes, and says that no daemon will follow: the store lets go of everything. */
void store_abandon(struct store *store);
