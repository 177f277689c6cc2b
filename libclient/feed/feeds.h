/* An endpoint's publications and subscriptions, and what the daemon says to them. */
#pragma once

#include "libclient/feed/publication.h"
#include "libclient/feed/subscription.h"

struct feeds {
	struct publications publications;
	struct subscriptions subscriptions;
	bool is_detached; /* they have yet to be shown to a new attachment */
	struct feed_slots slots;
};

void feeds_init(struct feeds *feeds, struct connection *connection, struct receiver *receiver,
		struct events *events, uint32_t message_max);
void feeds_close(struct feeds *feeds);
void feeds_lose(struct feeds *feeds);
void feeds_reopen(struct feeds *feeds);

void feeds_take_event(struct feeds *feeds, uint32_t index);
void feeds_take_all_events(struct feeds *feeds);
/* Passes over a notice that is not about a feed. */
void feeds_take_notice(struct feeds *feeds, const Control__Notice *notice, int fd);
/* For the arming of the descriptor: whether a call that gave -EAGAIN may have its answer. */
bool feeds_fire_descriptor(struct feeds *feeds);
