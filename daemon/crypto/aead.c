#include "daemon/crypto/backend.h"

static const struct aead_backend *fastest_backend(void)
{
#ifdef HAVE_IPSEC_MB
	if (aead_ipsec_mb())
		return aead_ipsec_mb();
#endif
	return &aead_libcrypto;
}

const char *aead_backend(void)
{
	return fastest_backend()->name;
}

struct aead *aead_new(const struct secret *key)
{
	return fastest_backend()->create(key);
}

void aead_free(struct aead *aead)
{
	if (aead)
		aead->backend->destroy(aead);
}

void aead_seal(struct aead *aead, uint64_t nonce, struct slice clear, struct slice plain,
	       uint8_t *out)
{
	aead->backend->seal(aead, nonce, clear, plain, out);
}

bool aead_open(struct aead *aead, uint64_t nonce, struct slice clear, struct slice sealed,
	       uint8_t *out)
{
	if (sealed.len < AEAD_TAG_LEN)
		return false;
	sealed.len -= AEAD_TAG_LEN;
	return aead->backend->open(aead, nonce, clear, sealed, out);
}
