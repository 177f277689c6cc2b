/* AES-GCM on x86, with the vector instructions that libcrypto 3.0 leaves unused. */
#include "daemon/base/util.h"
#include "daemon/crypto/backend.h"

#include <intel-ipsec-mb.h>
#include <openssl/crypto.h>
#include <stdalign.h>

struct imb_aead {
	struct aead aead;
	struct gcm_key_data key;
};

static const struct aead_backend backend;

/* The library's routines for this processor. Its manager is large, and is needed only to pick. */
static struct {
	aes_gcm_pre_t expand;
	aes_gcm_enc_dec_t encrypt, decrypt;
} routines;

static void pick_routines(void)
{
	IMB_MGR *manager = alloc_mb_mgr(0);
	IMB_ARCH arch = IMB_ARCH_NONE;

	if (!manager)
		return;
	init_mb_mgr_auto(manager, &arch);
	if (!imb_get_errno(manager) && arch >= IMB_ARCH_SSE) {
		routines.expand = manager->gcm256_pre;
		routines.encrypt = manager->gcm256_enc;
		routines.decrypt = manager->gcm256_dec;
	}
	free_mb_mgr(manager);
}

const struct aead_backend *aead_ipsec_mb(void)
{
	static bool picked;

	if (!picked)
		pick_routines();
	picked = true;
	return routines.expand ? &backend : NULL;
}

static struct gcm_key_data *key_of(struct aead *aead)
{
	return &CONTAINER_OF(aead, struct imb_aead, aead)->key;
}

static struct aead *imb_create(const struct secret *key)
{
	struct imb_aead *imb = aligned_alloc(alignof(struct imb_aead), sizeof(*imb));

	if (!imb)
		return NULL;
	imb->aead.backend = &backend;
	routines.expand(key->bytes, &imb->key);
	return &imb->aead;
}

static void imb_destroy(struct aead *aead)
{
	explicit_bzero(key_of(aead), sizeof(struct gcm_key_data));
	free(aead);
}

static void imb_seal(struct aead *aead, uint64_t nonce, struct slice clear, struct slice plain,
		     uint8_t *out)
{
	struct gcm_context_data scratch;

	routines.encrypt(key_of(aead), &scratch, out, plain.bytes, plain.len, gcm_iv(nonce).bytes,
			 clear.bytes, clear.len, out + plain.len, AEAD_TAG_LEN);
}

static bool imb_open(struct aead *aead, uint64_t nonce, struct slice clear, struct slice cipher,
		     uint8_t *out)
{
	struct gcm_context_data scratch;
	uint8_t tag[AEAD_TAG_LEN];

	routines.decrypt(key_of(aead), &scratch, out, cipher.bytes, cipher.len, gcm_iv(nonce).bytes,
			 clear.bytes, clear.len, tag, sizeof(tag));
	return !CRYPTO_memcmp(tag, (const uint8_t *)cipher.bytes + cipher.len, sizeof(tag));
}

static const struct aead_backend backend = {
	.name = "intel-ipsec-mb",
	.create = imb_create,
	.destroy = imb_destroy,
	.seal = imb_seal,
	.open = imb_open,
};
