/* A hello or a welcome of this node: its greeting, and the packet, which is kept to be repeated. */
#pragma once

#include "daemon/link/handshake/handshaker.h"

enum { MESSAGE_OVERHEAD = HEADER_LEN + NOISE_OVERHEAD };

struct handshake_message {
	struct session *session;
	struct greeting greeting;
	uint64_t written_ns;
	size_t len;
	uint8_t packet[MESSAGE_OVERHEAD + GREETING_MAX];
};

/* Gives @message a session under @key, which is NULL in clear text. False: no memory. */
bool message_open_session(struct handshaker *handshaker, struct handshake_message *message,
			  const struct handshake_key *key);
/* Adds this node's identity to the greeting, and makes the packet. It is a welcome for the session
 * @to_session if there are @keys to get. */
bool message_write(struct handshaker *handshaker, struct handshake_message *message,
		   uint32_t to_session, struct noise *noise, struct noise_keys *keys);
void message_send(const struct handshake_message *message, struct route *route);
/* For when its answer has just come. */
uint64_t message_rtt_guess_ns(const struct handshake_message *message, uint64_t now_ns);
/* As greeting_read(). @payload is what Noise made of @body, if this node encrypts. */
int message_read_greeting(const struct handshaker *handshaker, struct greeting *greeting,
			  struct slice body, const uint8_t *payload);
