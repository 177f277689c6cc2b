/* The descriptor store keeps descriptors open while no daemon runs, in the keeper process. What
 * store_put() has returned 0 for survives a SIGKILL at the next instruction. Between opening and
 * store_flush(), no call waits. */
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

struct store_paths {
	const char *control_socket;
	const char *keeper_socket; /* of a keeper that systemd runs; NULL to start one */
};

/* Becomes the one daemon of the control socket, and takes over what the last one left. Logs the
 * cause of any failure. -EADDRINUSE: another daemon is running there. */
int store_open(struct store **store, const struct store_paths *paths, const struct config *config,
	       struct event_base *events, struct store_contents *contents);
/* Applies the socket's group and mode and the keeper's timeout. Logs the cause of any failure. */
int store_configure(struct store *store, const struct config *config);
/* The store gets its own copy of @fd, but the caller too must keep it open until store_drop(), as
 * with each that it took over: a keeper that dies is replaced and filled again from them.
 *
 * Names are small letters, digits and '-'. -EAGAIN: the keeper is behind, or is being replaced. */
int store_put(struct store *store, const char *name, int fd);
/* The keeper may let go of its copy some time later. */
void store_drop(struct store *store, const char *name);
/* Where the store keeps why no keeper can be started: a negative errno, or 0. */
const int *store_keeper_error(const struct store *store);
/* Waits until the keeper is up to date. It comes before the stored descriptors are closed. */
void store_flush(struct store *store);
/* Leaves what is stored for the next daemon. */
void store_close(struct store *store);
/* Closes, and says that no daemon will follow: the store lets go of everything. */
void store_abandon(struct store *store);
