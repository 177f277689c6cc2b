/* The receiving side of messages: matches them with receives, and fills those. */
#pragma once

#include "provider/transfer/transport.h"

/* A message that no receive has taken yet, with as much of it as was sent ahead. */
struct message {
	struct unexpected entry;
	struct peer *peer; /* held */
	struct record record;
	uint8_t payload[];
};

static inline struct match_queues *queues_for(struct transport *transport, bool is_tagged)
{
	return &transport->matching.queues[is_tagged];
}

/* Finds the pattern that @request stands for. */
int receive_pattern(struct transport *transport, const struct request *request,
		    struct pattern *pattern);
int receive_post(struct transport *transport, const struct request *request);
/* Receives @message, which is in no queue, and frees it. On an error it is left as it was. */
int receive_message(struct transport *transport, const struct request *request,
		    struct message *message);
/* Ends a receive that is still posted. */
void receive_withdraw(struct transport *transport, struct op *op, int error);
/* Drops all receives and messages, unreported. */
void receive_destroy(struct transport *transport);

/* These return an error, 0, or 1 if they completed a receive and no other of its kind is posted.
 * The next message would then be unexpected, so it is better left in xport for now. */
/* For SHORT and MESSAGE. */
int receive_take_message(struct transport *transport, struct peer *peer,
			 const struct record *record);
/* For DATA, of a receive or of a read. */
int receive_take_data(struct transport *transport, struct peer *peer, const struct record *record);
