/* The libraries that can do AES-GCM. aead_new() takes the fastest that this processor runs. */
#pragma once

#include "daemon/crypto/aead.h"

#include <endian.h>
#include <string.h>

/* Each back end extends it. */
struct aead {
	const struct aead_backend *backend;
};

struct aead_backend {
	const char *name;
	struct aead *(*create)(const struct secret *key);
	void (*destroy)(struct aead *aead);
	/* The tag follows the ciphertext in both. */
	void (*seal)(struct aead *aead, uint64_t nonce, struct slice clear, struct slice plain,
		     uint8_t *out);
	bool (*open)(struct aead *aead, uint64_t nonce, struct slice clear, struct slice cipher,
		     uint8_t *out);
};

extern const struct aead_backend aead_libcrypto;
/* NULL if the processor lacks the instructions. Only in builds with HAVE_IPSEC_MB. */
const struct aead_backend *aead_ipsec_mb(void);

struct gcm_iv {
	uint8_t bytes[12];
};

static inline struct gcm_iv gcm_iv(uint64_t nonce)
{
	struct gcm_iv iv = { 0 };
	uint64_t big_endian = htobe64(nonce);

	memcpy(iv.bytes + 4, &big_endian, sizeof(big_endian));
	return iv;
}
