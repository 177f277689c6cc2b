/* AES-GCM on any processor. */
#include "daemon/base/util.h"
#include "daemon/crypto/backend.h"

#include <openssl/evp.h>

struct evp_aead {
	struct aead aead;
	EVP_CIPHER_CTX *context;
};

static EVP_CIPHER_CTX *context_of(struct aead *aead)
{
	return CONTAINER_OF(aead, struct evp_aead, aead)->context;
}

static void evp_destroy(struct aead *aead)
{
	EVP_CIPHER_CTX_free(context_of(aead));
	free(aead);
}

static struct aead *evp_create(const struct secret *key)
{
	struct evp_aead *evp = malloc(sizeof(*evp));

	if (!evp)
		return NULL;
	*evp = (struct evp_aead){ { &aead_libcrypto }, EVP_CIPHER_CTX_new() };
	if (!evp->context ||
	    !EVP_EncryptInit_ex(evp->context, EVP_aes_256_gcm(), NULL, key->bytes, NULL)) {
		evp_destroy(&evp->aead);
		return NULL;
	}
	return &evp->aead;
}

static bool transform(EVP_CIPHER_CTX *context, bool encrypt, uint64_t nonce, struct slice clear,
		      struct slice in, uint8_t *out)
{
	int len;

	return EVP_CipherInit_ex(context, NULL, NULL, NULL, gcm_iv(nonce).bytes, encrypt) &&
	       EVP_CipherUpdate(context, NULL, &len, clear.bytes, (int)clear.len) &&
	       EVP_CipherUpdate(context, out, &len, in.bytes, (int)in.len);
}

static void evp_seal(struct aead *aead, uint64_t nonce, struct slice clear, struct slice plain,
		     uint8_t *out)
{
	EVP_CIPHER_CTX *context = context_of(aead);
	uint8_t *tag = out + plain.len;
	int len;

	/* A keyed context has no reason to fail, and going on could send clear text. */
	if (!transform(context, true, nonce, clear, plain, out) ||
	    !EVP_EncryptFinal_ex(context, tag, &len) ||
	    !EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, AEAD_TAG_LEN, tag))
		abort();
}

static bool evp_open(struct aead *aead, uint64_t nonce, struct slice clear, struct slice cipher,
		     uint8_t *out)
{
	EVP_CIPHER_CTX *context = context_of(aead);
	uint8_t tag[AEAD_TAG_LEN];
	int len;

	memcpy(tag, (const uint8_t *)cipher.bytes + cipher.len, sizeof(tag));
	return transform(context, false, nonce, clear, cipher, out) &&
	       EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, sizeof(tag), tag) &&
	       EVP_DecryptFinal_ex(context, tag, &len) > 0;
}

const struct aead_backend aead_libcrypto = {
	.name = "libcrypto",
	.create = evp_create,
	.destroy = evp_destroy,
	.seal = evp_seal,
	.open = evp_open,
};
