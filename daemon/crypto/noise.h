/* The handshake Noise_NNpsk0_25519_AESGCM_SHA256:
 *
 *	-> psk, e	the hello
 *	<- e, ee	the answer
 *
 * It draws no randomness and owns no memory: a handshake is a plain value, to be wiped after use.
 * A call that fails leaves it as it was, so a forged message spoils nothing. Calls return 0,
 * -EBADMSG for a message that is short or forged, or -ENOMEM. */
#pragma once

#include "daemon/crypto/aead.h"

enum { NOISE_PUBLIC_LEN = 32, NOISE_OVERHEAD = NOISE_PUBLIC_LEN + AEAD_TAG_LEN };

struct noise {
	struct secret chain;
	struct secret hash;	 /* of all that was said; the same on both sides at the end */
	struct secret ephemeral; /* the initiator's: its own secret, or the public half it sent */
};

struct noise_keys {
	struct secret send, receive;
};

/* Fails if the libraries lack an algorithm. It also lets them set themselves up, which takes
 * milliseconds, ahead of any handshake. */
int noise_self_test(void);

/* Both sides start here. Start once per key, and copy the result for each handshake. */
int noise_start(struct noise *noise, const struct secret *psk, struct slice prologue);

/* A message is NOISE_OVERHEAD longer than its payload, and they do not overlap. @ephemeral is
 * random and used once. */
int noise_write_hello(struct noise *noise, const struct secret *ephemeral, struct slice payload,
		      uint8_t *message);
/* Does no curve arithmetic, so trying several keys is cheap. */
int noise_read_hello(struct noise *noise, struct slice message, uint8_t *payload);
int noise_write_answer(struct noise *noise, const struct secret *ephemeral, struct slice payload,
		       uint8_t *message, struct noise_keys *keys);
int noise_read_answer(struct noise *noise, struct slice message, uint8_t *payload,
		      struct noise_keys *keys);
