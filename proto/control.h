/* Carries the messages of control.proto, and their descriptors, over a control socket. */
#pragma once

#include "proto/control.pb-c.h"

#include <stdbool.h>
#include <sys/types.h>

/* Covers the layout of shared memory too. */
enum { CONTROL_VERSION = 2 };
enum { CONTROL_DATAGRAM_MAX = 1024, CONTROL_FDS_MAX = 2 };

#define CONTROL_SOCKET_PATH "/run/xport/xportd.sock"

struct control_datagram {
	uint8_t bytes[CONTROL_DATAGRAM_MAX];
	size_t len;
	int fds[CONTROL_FDS_MAX]; /* -1 where none came */
};

/* $XPORT_SOCKET, or the default. */
const char *control_socket_path(void);
/* Returns a non-blocking socket. -ENOENT: no daemon. -EAGAIN: its backlog is full. */
int control_connect(const char *path);

/* None of these three waits. The end of the connection is -ECONNRESET. */
int control_send(int socket, const ProtobufCMessage *message, const int *fds, size_t fd_count);
/* Descriptors are taken only if @want_fds. -EMSGSIZE: the datagram was too long. */
int control_receive(int socket, struct control_datagram *datagram, bool want_fds);
void control_close_fds(struct control_datagram *datagram);
/* Keeps the other end from passing descriptors, whose closing could be made to block. */
void control_refuse_fds(int socket);

static inline bool control_is_doorbell(const struct control_datagram *datagram)
{
	return datagram->len == 1 && !datagram->bytes[0];
}

/* Takes the daemon's next message, which the caller frees, and leaves its descriptors in
 * @datagram. Doorbells are passed over. A refusal comes back as its error. Never waits. */
int control_take_notice(int socket, struct control_datagram *datagram, Control__Notice **notice);
/* Waits until there is something to receive or a signal comes, or gives -ETIMEDOUT. */
int control_await(int socket, int timeout_ms);
/* Puts one packed Query to the daemon at @path. Returns a file that holds the packed Report. */
int control_query(const char *path, const void *query, size_t len, int timeout_ms);
