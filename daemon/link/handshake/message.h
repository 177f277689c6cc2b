/* A hello or a welcome: this node's greeting, and the packet that holds it. */
#pragma once

#include "daemon/link/handshake/session.h"

enum { HANDSHAKE_PACKET_MAX = HEADER_LEN + NOISE_OVERHEAD + GREETING_MAX };

#define WRONG_VERSION "it speaks another version of the protocol"

/* What a side keeps of its own message, to send it again. */
struct letter {
	struct session *session;
	struct greeting greeting;
	uint64_t written_ns;
	size_t len;
	uint8_t packet[HANDSHAKE_PACKET_MAX];
};

void letter_compose(struct mesh *mesh, struct greeting *greeting, uint32_t session,
		    uint64_t connection);
/* Turns the letter's greeting into its packet: a welcome if there are @keys to get. */
bool letter_write(struct mesh *mesh, struct letter *letter, uint32_t to_session,
		  struct noise *noise, struct noise_keys *keys);
void letter_post(struct route *route, const struct letter *letter);
/* For when its answer has just come. */
uint64_t letter_rtt_guess_ns(const struct mesh *mesh, const struct letter *letter);
/* As greeting_read(). @payload is what Noise made of @body, if the mesh encrypts. */
int letter_read_greeting(const struct mesh *mesh, struct greeting *greeting, struct slice body,
			 const uint8_t *payload);
