/* One endpoint, from its attaching until the last of its messages has been delivered. */
#pragma once

#include "daemon/clients/state.h"
#include "proto/control.h"

#include <sys/socket.h>

struct stored_name {
	char text[32];
};

/* A descriptor's name in the store. */
struct stored_name stored_name(const char *prefix, uint32_t index);

/* Takes @socket on success, and answers on it. */
int client_attach(struct clients *clients, int socket, const struct ucred *peer,
		  const Control__Attach *request);
/* Takes the descriptors on success. @socket is -1 if the store no longer had it. */
struct client *client_adopt(struct clients *clients, struct client_record *record, int segment_fd,
			    int socket);
/* For an adopted client, once its flows are back. */
void client_resume(struct client *client);
/* Frees a client that has exited, once its last flow is gone. */
void client_collect(struct client *client);
/* Frees this process's view of it, and leaves the ledger and the store as they are. */
void client_forget(struct client *client);
/* Acts on a close without waiting for the socket to say so, lest a later message be put in a queue
 * that nobody reads. @client may be NULL. */
void client_notice_close(struct client *client);
/* The port's holder, unless that has just hung up. */
struct client *port_holder(struct clients *clients, uint16_t port);

static inline bool client_has_exited(const struct client *client)
{
	return load_relaxed(&client->record->state) == CLIENT_EXITED;
}

/* Sends @notice, with news that says so. */
int client_notify(struct client *client, Control__Notice *notice, const int *fds, size_t fd_count);
