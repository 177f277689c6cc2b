/* How the daemon and one client get each other's attention: an event ring each way, and doorbells
 * on the socket. A client that has been busy lately is polled; the rest have been asked to ring. */
#pragma once

#include "daemon/base/list.h"
#include "daemon/endpoints/counters.h"
#include "shm/segment.h"
#include "shm/wait_policy.h"

struct client_channel {
	struct client_channels *all;
	struct segment *segment;
	int socket; /* -1 once the client has gone */
	uint32_t told, progress;
	uint32_t scan_at, scans_due;
	bool progressed, was_posted_to; /* since it was last woken */
	bool was_busy;			/* since the last cooling */
	TAILQ_ENTRY(client_channel) in_polled, in_to_wake;
};

struct client_channels {
	TAILQ_HEAD(, client_channel) polled, to_wake;
	struct endpoint_counters *counters;
	uint32_t epoch, cpu;
	enum core_demand handed; /* by the work that clients on this core have been given */
	struct ringer ringer;
};

void channels_init(struct client_channels *all, struct endpoint_counters *counters);
/* Calls @serve, which may free it, for each polled channel that has work. Returns whether any had.
 */
bool channels_poll(struct client_channels *all, void (*serve)(struct client_channel *channel));
/* Wakes the clients that have been given something. */
void channels_wake(struct client_channels *all);
/* Asks those that have been quiet, or @everyone, to ring. Returns whether none is polled now. */
bool channels_cool(struct client_channels *all, bool everyone);
/* Asking counts as handing the core over. */
enum core_demand channels_want_core(struct client_channels *all);

/* @socket stays the caller's. */
void channel_open(struct client_channel *channel, struct client_channels *all,
		  struct segment *segment, int socket);
void channel_hang_up(struct client_channel *channel);
void channel_close(struct client_channel *channel);

/* The client is woken at the end of the turn. */
void channel_post(struct client_channel *channel, enum ring_event_kind kind, uint32_t slot);
/* Something that a send or flush could be waiting for has happened. */
void channel_note_progress(struct client_channel *channel);
void channel_poll_for_a_while(struct client_channel *channel);
bool channel_take(struct client_channel *channel, struct ring_event *event);

/* A *scan* looks at every slot, for when the ring cannot be relied on to name all that changed. */
void channel_request_scan(struct client_channel *channel);
/* Goes on with the scan for a bounded time. @look returns false once past the last slot. */
void channel_scan(struct client_channel *channel,
		  bool (*look)(struct client_channel *channel, uint32_t slot));

static inline bool channel_is_scanning(const struct client_channel *channel)
{
	return channel->scans_due;
}
