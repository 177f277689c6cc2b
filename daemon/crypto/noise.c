/* Follows revision 34 of the Noise specification, and keeps its names. */
#include "daemon/crypto/noise.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <string.h>

#define AUTO_WIPE __attribute__((cleanup(wipe_draft)))

/* A working copy of the handshake's state. It replaces the caller's only if all goes well. */
struct draft {
	struct noise noise;
	struct secret key;
	int error; /* the first; later steps then do nothing */
};

static const char protocol_name[] = "Noise_NNpsk0_25519_AESGCM_SHA256";
static const struct slice nothing = { "", 0 };

static void wipe_draft(struct draft *draft)
{
	explicit_bzero(draft, sizeof(*draft));
}

static struct slice slice_of(const struct secret *secret)
{
	return (struct slice){ secret->bytes, sizeof(secret->bytes) };
}

static void mix_hash(struct draft *draft, struct slice data)
{
	if (draft->error)
		return;
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	uint8_t *hash = draft->noise.hash.bytes;

	if (!context || !EVP_DigestInit_ex(context, EVP_sha256(), NULL) ||
	    !EVP_DigestUpdate(context, hash, SECRET_LEN) ||
	    !EVP_DigestUpdate(context, data.bytes, data.len) ||
	    !EVP_DigestFinal_ex(context, hash, NULL))
		draft->error = -ENOMEM;
	EVP_MD_CTX_free(context);
}

static void hkdf(struct draft *draft, struct slice input, struct secret *outputs, size_t count)
{
	if (draft->error)
		return;
	EVP_KDF *kdf = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_HKDF, NULL);
	EVP_KDF_CTX *context = EVP_KDF_CTX_new(kdf);
	char digest[] = "SHA256";
	const OSSL_PARAM params[] = {
		OSSL_PARAM_utf8_string(OSSL_KDF_PARAM_DIGEST, digest, sizeof(digest) - 1),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_SALT, draft->noise.chain.bytes, SECRET_LEN),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_KEY, (void *)input.bytes, input.len),
		OSSL_PARAM_END,
	};

	if (!context ||
	    EVP_KDF_derive(context, (uint8_t *)outputs, count * SECRET_LEN, params) <= 0)
		draft->error = -ENOMEM;
	EVP_KDF_CTX_free(context);
	EVP_KDF_free(kdf);
}

static void mix_key(struct draft *draft, struct slice input)
{
	struct secret outputs[2] = { 0 };

	hkdf(draft, input, outputs, 2);
	draft->noise.chain = outputs[0];
	draft->key = outputs[1];
	explicit_bzero(outputs, sizeof(outputs));
}

/* The third output would be a key, but the "e" that follows replaces it before any use. */
static void mix_psk(struct draft *draft, const struct secret *psk)
{
	struct secret outputs[2] = { 0 };

	hkdf(draft, slice_of(psk), outputs, 2);
	draft->noise.chain = outputs[0];
	mix_hash(draft, slice_of(&outputs[1]));
	explicit_bzero(outputs, sizeof(outputs));
}

static void mix_ephemeral(struct draft *draft, const uint8_t *public)
{
	mix_hash(draft, (struct slice){ public, NOISE_PUBLIC_LEN });
	mix_key(draft, (struct slice){ public, NOISE_PUBLIC_LEN });
}

static EVP_PKEY *key_pair(const struct secret *secret)
{
	return EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, secret->bytes, SECRET_LEN);
}

static void write_ephemeral(struct draft *draft, const EVP_PKEY *ours, uint8_t *message)
{
	size_t len = NOISE_PUBLIC_LEN;

	if (!ours || !EVP_PKEY_get_raw_public_key(ours, message, &len))
		draft->error = -ENOMEM;
	mix_ephemeral(draft, message);
}

static void mix_shared_secret(struct draft *draft, EVP_PKEY *ours, const uint8_t *public)
{
	EVP_PKEY *theirs =
		EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, public, NOISE_PUBLIC_LEN);
	EVP_PKEY_CTX *context = ours ? EVP_PKEY_CTX_new(ours, NULL) : NULL;
	struct secret shared = { 0 };
	size_t len = sizeof(shared);

	if (!theirs || !context || EVP_PKEY_derive_init(context) <= 0 ||
	    EVP_PKEY_derive_set_peer(context, theirs) <= 0) {
		draft->error = -ENOMEM;
	} else if (EVP_PKEY_derive(context, shared.bytes, &len) <= 0) {
		draft->error = -EBADMSG; /* a point of low order */
		ERR_clear_error();
	}
	mix_key(draft, slice_of(&shared));
	explicit_bzero(&shared, sizeof(shared));
	EVP_PKEY_CTX_free(context);
	EVP_PKEY_free(theirs);
}

static struct aead *draft_cipher(struct draft *draft)
{
	struct aead *aead = draft->error ? NULL : aead_new(&draft->key);

	if (!aead && !draft->error)
		draft->error = -ENOMEM;
	return aead;
}

static void write_payload(struct draft *draft, struct slice payload, uint8_t *message)
{
	struct aead *aead = draft_cipher(draft);
	uint8_t *sealed = message + NOISE_PUBLIC_LEN;

	if (aead)
		aead_seal(aead, 0, slice_of(&draft->noise.hash), payload, sealed);
	aead_free(aead);
	mix_hash(draft, (struct slice){ sealed, payload.len + AEAD_TAG_LEN });
}

static void read_payload(struct draft *draft, struct slice message, uint8_t *payload)
{
	struct aead *aead = draft_cipher(draft);
	struct slice sealed = { (const uint8_t *)message.bytes + NOISE_PUBLIC_LEN,
				message.len - NOISE_PUBLIC_LEN };

	if (aead && !aead_open(aead, 0, slice_of(&draft->noise.hash), sealed, payload))
		draft->error = -EBADMSG;
	aead_free(aead);
	mix_hash(draft, sealed);
}

static int commit(const struct draft *draft, struct noise *noise)
{
	if (!draft->error)
		*noise = draft->noise;
	return draft->error;
}

/* Only the hash outlasts the handshake. */
static int split(struct draft *draft, struct noise *noise, struct secret *from_initiator,
		 struct secret *from_responder)
{
	struct secret outputs[2];

	hkdf(draft, nothing, outputs, 2);
	if (!draft->error) {
		*from_initiator = outputs[0];
		*from_responder = outputs[1];
	}
	explicit_bzero(outputs, sizeof(outputs));
	draft->noise = (struct noise){ .hash = draft->noise.hash };
	return commit(draft, noise);
}

int noise_start(struct noise *noise, const struct secret *psk, struct slice prologue)
{
	AUTO_WIPE struct draft draft = { 0 };

	_Static_assert(sizeof(protocol_name) - 1 == SECRET_LEN, "neither padded nor hashed");
	memcpy(draft.noise.hash.bytes, protocol_name, SECRET_LEN);
	draft.noise.chain = draft.noise.hash;
	mix_hash(&draft, prologue);
	mix_psk(&draft, psk);
	return commit(&draft, noise);
}

int noise_write_hello(struct noise *noise, const struct secret *ephemeral, struct slice payload,
		      uint8_t *message)
{
	AUTO_WIPE struct draft draft = { .noise = *noise };
	EVP_PKEY *ours = key_pair(ephemeral);

	draft.noise.ephemeral = *ephemeral;
	write_ephemeral(&draft, ours, message);
	EVP_PKEY_free(ours);
	write_payload(&draft, payload, message);
	return commit(&draft, noise);
}

int noise_read_hello(struct noise *noise, struct slice message, uint8_t *payload)
{
	AUTO_WIPE struct draft draft = { .noise = *noise };

	if (message.len < NOISE_OVERHEAD)
		return -EBADMSG;
	memcpy(draft.noise.ephemeral.bytes, message.bytes, NOISE_PUBLIC_LEN);
	mix_ephemeral(&draft, message.bytes);
	read_payload(&draft, message, payload);
	return commit(&draft, noise);
}

int noise_write_answer(struct noise *noise, const struct secret *ephemeral, struct slice payload,
		       uint8_t *message, struct noise_keys *keys)
{
	AUTO_WIPE struct draft draft = { .noise = *noise };
	EVP_PKEY *ours = key_pair(ephemeral);

	write_ephemeral(&draft, ours, message);
	mix_shared_secret(&draft, ours, noise->ephemeral.bytes);
	EVP_PKEY_free(ours);
	write_payload(&draft, payload, message);
	return split(&draft, noise, &keys->receive, &keys->send);
}

int noise_read_answer(struct noise *noise, struct slice message, uint8_t *payload,
		      struct noise_keys *keys)
{
	AUTO_WIPE struct draft draft = { .noise = *noise };

	if (message.len < NOISE_OVERHEAD)
		return -EBADMSG;
	EVP_PKEY *ours = key_pair(&noise->ephemeral);

	mix_ephemeral(&draft, message.bytes);
	mix_shared_secret(&draft, ours, message.bytes);
	EVP_PKEY_free(ours);
	read_payload(&draft, message, payload);
	return split(&draft, noise, &keys->send, &keys->receive);
}

int noise_self_test(void)
{
	const struct secret any = { { 1 } };
	struct noise noise = { .ephemeral = { { 9 } } };
	struct noise_keys keys;
	uint8_t message[NOISE_OVERHEAD];

	return noise_write_answer(&noise, &any, nothing, message, &keys);
}
