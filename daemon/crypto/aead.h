/* AES-256-GCM with Noise's nonce: four zero bytes, then a 64-bit big-endian counter. The caller
 * never seals twice with one key and nonce. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SECRET_LEN = 32, AEAD_TAG_LEN = 16 };

struct secret {
	uint8_t bytes[SECRET_LEN];
};

struct slice {
	const void *bytes;
	size_t len;
};

/* An expanded key, for either direction: about 1 KiB, and a microsecond to make. */
struct aead;

/* NULL: no memory. */
struct aead *aead_new(const struct secret *key);
/* Wipes the key. Takes NULL. */
void aead_free(struct aead *aead);

/* Writes @plain, encrypted, and then the tag to @out, which is either apart from it or the same.
 * @clear is only authenticated. */
void aead_seal(struct aead *aead, uint64_t nonce, struct slice clear, struct slice plain,
	       uint8_t *out);
/* Decrypts @sealed, which ends in its tag, to @out, which is either apart from it or the same.
 * False: it is forged or too short, and @out holds rubbish. */
bool aead_open(struct aead *aead, uint64_t nonce, struct slice clear, struct slice sealed,
	       uint8_t *out);

/* The library that does the work. */
const char *aead_backend(void);
