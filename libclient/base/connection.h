/* The connection to the daemon. A daemon's restart does not touch it. If it ends, the daemon's
 * state for this endpoint is gone, and it attaches again. */
#pragma once

#include "libclient/base/attachment.h"
#include "libclient/wait/waiter.h"
#include "libclient/xport.h"
#include "proto/control.h"
#include "proto/credentials.h"

struct connection;

/* How the connection calls up to its endpoint. */
struct connection_hooks {
	/* Any notice but Attached. Descriptors left in @datagram are closed afterwards. */
	void (*take_notice)(struct connection *connection, const Control__Notice *notice,
			    struct control_datagram *datagram);
	/* The attachment is lost, and is let go of when this returns. */
	void (*lose)(struct connection *connection);
};

struct connection {
	struct attachment *attachment; /* NULL while no daemon knows the endpoint */
	struct xport_addr self;
	const struct xport_options *options;
	const struct access_list *allowed;
	const struct connection_hooks *hooks;
	struct waiter *waiter;
	struct doorbell doorbell;
	int error; /* why there is no attachment */
	unsigned losses;
	bool any_port;
	uint64_t retry_ns, retry_delay_ns;
	uint64_t checked_ns, heard_ns;
	bool was_busy; /* a call has succeeded since the last check */
	/* A copy of the segment's. It outlasts the attachment, so that flows are still found. */
	struct node_addresses addresses;
	uint32_t addresses_sequence;
	LIST_ENTRY(connection) in_process;
};

void connection_init(struct connection *connection, uint16_t port,
		     const struct xport_options *options, const struct access_list *allowed,
		     struct waiter *waiter, const struct connection_hooks *hooks);
/* How long a call waits for the daemon to answer. */
int connection_answer_timeout_ms(const struct connection *connection);
/* Waits for the first attachment. */
int connection_attach(struct connection *connection);
/* Tells the daemon that the endpoint closes in good order. Not for a forked child. */
void connection_detach(struct connection *connection);
void connection_destroy(struct connection *connection);

/* Acts on whatever the socket holds. */
void connection_read(struct connection *connection);
/* Connects again if that is due. Returns when it next will be, or UINT64_MAX. */
uint64_t connection_retry(struct connection *connection, uint64_t now_ns);
/* Now and then, lets a caller that never sleeps notice that the connection has ended. */
void connection_check(struct connection *connection, uint64_t now_ns);

/* The addresses that mean this node, as last heard from a daemon. */
const struct node_addresses *connection_addresses(struct connection *connection);
/* @addr, with "local" in place of any other name of this node. */
struct xport_addr connection_localize(struct connection *connection, const struct xport_addr *addr);

static inline void connection_note_success(struct connection *connection)
{
	connection->was_busy = true;
}

/* NULL while there is no attachment. */
static inline struct segment *connection_segment(const struct connection *connection)
{
	return connection->attachment ? connection->attachment->segment : NULL;
}
