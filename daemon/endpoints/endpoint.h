/* One endpoint, from its attaching until the last of its messages has been delivered. It knows no
 * flow: what happens to it goes up through `struct endpoint_hooks`. */
#pragma once

#include "daemon/endpoints/channel.h"
#include "daemon/endpoints/runtime.h"
#include "daemon/memory/segment_memory.h"
#include "daemon/state/restore.h"
#include "proto/control.h"

struct endpoint;
struct endpoints;

/* @context is what open() made for the endpoint. */
struct endpoint_hooks {
	/* NULL: no memory. */
	void *(*open)(struct endpoint_hooks *hooks, struct endpoint *endpoint);
	/* It holds its port from now on. */
	void (*bound)(void *context);
	/* The slot may have changed. Returns false if neither it nor any later one is in use. */
	bool (*slot_event)(void *context, struct ring_event event);
	/* Comes once a second while it is marked. Returns whether another round is wanted. */
	bool (*end_round)(void *context);
	/* The client has gone. A scan of its slots follows. */
	void (*exited)(void *context);
	/* Comes when a scan ends after it has exited. True: nothing is left to send, so it is
	 * freed. */
	bool (*wind_up)(void *context);
	/* Frees this process's view, and leaves the ledger as it is. */
	void (*close)(void *context);
};

/* Few endpoints have feeds, so these get no context. */
struct feed_hooks {
	void (*slot_event)(struct feed_hooks *hooks, struct endpoint *endpoint, uint32_t slot);
	/* @error is 0 if it closed in good order. */
	void (*exited)(struct feed_hooks *hooks, struct endpoint *endpoint, int error);
};

/* NULL: no memory. */
struct endpoints *endpoints_new(const struct runtime *runtime, struct endpoint_hooks *hooks);
/* Before any endpoint is resumed or attaches. */
void endpoints_set_feed_hooks(struct endpoints *all, struct feed_hooks *hooks);
/* Frees this process's view alone. */
void endpoints_free(struct endpoints *all);
int endpoints_restore(struct endpoints *all, struct restore *restore);
/* Sets the restored ones going, once their flows are back. */
void endpoints_resume(struct endpoints *all);
void endpoints_reconfigure(struct endpoints *all);
/* Has each segment show the settings and addresses as they are now. */
void endpoints_show_settings(struct endpoints *all);
/* Takes in what clients have posted. Returns whether there was any. */
bool endpoints_poll(struct endpoints *all);
/* Whether a doorbell has been heard lately, so that more may well follow. */
bool endpoints_are_ringing(const struct endpoints *all);
struct client_channels *endpoints_channels(struct endpoints *all);
struct endpoint_counters *endpoints_counters(struct endpoints *all);
/* For a walk that spans turns: when the endpoint in it is freed, it moves on to the next. */
struct endpoint **endpoints_cursor(struct endpoints *all);
/* The first if @endpoint is NULL, and NULL after the last. */
struct endpoint *endpoints_next(const struct endpoints *all, const struct endpoint *endpoint);

/* Takes the descriptors on success. @socket is -1 if the store no longer had it. */
struct endpoint *endpoint_open(struct endpoints *all, struct endpoint_record *record,
			       int segment_fd, int socket);
/* Tells a new client that it has attached. */
void endpoint_announce(struct endpoint *endpoint);
/* Gives up its port and its incoming flows. What it has sent is still delivered. */
void endpoint_exit(struct endpoint *endpoint);

const struct endpoint_record *endpoint_record(const struct endpoint *endpoint);
/* How the ledger names one use of one of its slots, and the endpoint of such a name, or NULL. */
struct slot_ref endpoint_slot_ref(const struct endpoint *endpoint, uint32_t slot, uint32_t serial);
struct endpoint *endpoint_of_slot_ref(const struct restore *restore, const struct slot_ref *at);
struct segment *endpoint_segment(const struct endpoint *endpoint);
/* NULL: there is no such slot, or it cannot be mapped. That of a flow always has been. */
struct slot_pair *endpoint_slot(struct endpoint *endpoint, uint32_t index);
struct segment_memory *endpoint_memory(struct endpoint *endpoint);
struct client_channel *endpoint_channel(struct endpoint *endpoint);
struct user *endpoint_user(const struct endpoint *endpoint);
void *endpoint_context(const struct endpoint *endpoint);

bool endpoint_has_exited(const struct endpoint *endpoint);
/* Both tell of an end that the loop has yet to act on. The second also sees a death, at the cost of
 * a system call. */
bool endpoint_has_closed(const struct endpoint *endpoint);
bool endpoint_has_hung_up(const struct endpoint *endpoint);

/* Sends @notice, and posts an event that says so. */
int endpoint_notify(struct endpoint *endpoint, Control__Notice *notice, const int *fds,
		    size_t fd_count);
/* Its memory has been used, or something of it waits for the end of the round. */
void endpoint_mark(struct endpoint *endpoint);
/* The client has broken the protocol. */
void endpoint_note_fault(struct endpoint *endpoint);
