/* Packet sealing on each back end, and the handshake's refusals. */
#include "daemon/crypto/backend.h"
#include "daemon/crypto/noise.h"
#include "tests/e2e/harness/harness.h"

#include <stdio.h>

enum { LONGEST = 2100 };

static const struct slice none = { NULL, 0 };

static struct secret secret_of(uint64_t seed)
{
	struct secret secret;

	pattern_fill(&secret, sizeof(secret), seed);
	return secret;
}

/* Back end 0 is the portable one, and 1 the fastest here, which may be the same. */
static struct aead *aead_on(int backend, struct secret key)
{
	struct aead *aead = backend ? aead_new(&key) : aead_libcrypto.create(&key);

	ck_assert_ptr_nonnull(aead);
	return aead;
}

/* Test case 14 of the GCM specification. */
START_TEST(sealing_matches_the_published_answer)
{
	struct aead *aead = aead_on(_i, (struct secret){ 0 });
	uint8_t packet[32] = { 0 };

	aead_seal(aead, 0, none, (struct slice){ packet, 16 }, packet);
	ck_assert_mem_eq(packet,
			 "\xce\xa7\x40\x3d\x4d\x60\x6b\x6e\x07\x4e\xc5\xd3\xba\xf3\x9d\x18"
			 "\xd0\xd1\xc8\xa7\x99\x99\x6b\xf0\x26\x5b\x98\xb5\xd4\x8a\xb9\x19",
			 sizeof(packet));
	aead_free(aead);
}
END_TEST

START_TEST(each_back_end_opens_what_the_other_seals)
{
	struct aead *sealer = aead_on(_i, secret_of(1)), *opener = aead_on(!_i, secret_of(1));
	uint8_t plain[LONGEST];
	uint64_t seed = 1;

	pattern_fill(plain, sizeof(plain), 2);
	for (size_t len = 0; len < LONGEST; len++) {
		AUTO_FREE uint8_t *packet = malloc(len + AEAD_TAG_LEN);
		struct slice clear = { plain, seeded_below(&seed, 40) };
		struct slice body = { len % 2 ? memcpy(packet, plain, len) : plain, len };
		uint64_t nonce = seeded_next(&seed);

		aead_seal(sealer, nonce, clear, body, packet);
		require(aead_open(opener, nonce, clear,
				  (struct slice){ packet, len + AEAD_TAG_LEN }, packet) &&
				!memcmp(packet, plain, len),
			"%zu bytes did not come back", len);
	}
	aead_free(sealer);
	aead_free(opener);
}
END_TEST

START_TEST(any_changed_bit_is_refused)
{
	struct aead *aead = aead_on(_i, secret_of(1));
	uint8_t packet[12 + 40 + AEAD_TAG_LEN] = "header here.and a body", out[40];
	struct slice clear = { packet, 12 }, sealed = { packet + 12, 40 + AEAD_TAG_LEN };

	aead_seal(aead, 7, clear, (struct slice){ packet + 12, 40 }, packet + 12);
	for (size_t bit = 0; bit < 8 * sizeof(packet); bit++) {
		packet[bit / 8] ^= 1 << bit % 8;
		ck_assert(!aead_open(aead, 7, clear, sealed, out));
		packet[bit / 8] ^= 1 << bit % 8;
	}
	for (int bit = 0; bit < 64; bit++)
		ck_assert(!aead_open(aead, 7 ^ UINT64_C(1) << bit, clear, sealed, out));
	for (size_t len = 0; len < sealed.len; len++)
		ck_assert(!aead_open(aead, 7, clear, (struct slice){ sealed.bytes, len }, out));
	ck_assert(aead_open(aead, 7, clear, sealed, out));
	ck_assert_str_eq((char *)out, "and a body");
	aead_free(aead);
}
END_TEST

static struct noise started(uint64_t key_seed, const char *prologue)
{
	struct secret psk = secret_of(key_seed);
	struct noise noise;

	expect(noise_start(&noise, &psk, (struct slice){ prologue, strlen(prologue) }), 0);
	return noise;
}

START_TEST(a_hello_needs_the_same_key_and_prologue)
{
	struct noise initiator = started(1, "v1");
	struct noise responders[] = { started(2, "v1"), started(1, "v2"), started(1, "v1") };
	struct secret ephemeral = secret_of(3);
	uint8_t hello[NOISE_OVERHEAD + 3], payload[3];
	struct slice message = { hello, sizeof(hello) };

	expect(noise_write_hello(&initiator, &ephemeral, (struct slice){ "hi", 3 }, hello), 0);
	expect(noise_read_hello(&responders[0], message, payload), -EBADMSG);
	expect(noise_read_hello(&responders[1], message, payload), -EBADMSG);
	expect(noise_read_hello(&responders[2], message, payload), 0);
	ck_assert_str_eq((char *)payload, "hi");
}
END_TEST

START_TEST(forged_messages_do_not_spoil_a_handshake)
{
	struct noise initiator = started(1, ""), responder = initiator;
	struct secret ephemerals[] = { secret_of(2), secret_of(3) };
	struct noise_keys ours, theirs;
	uint8_t hello[NOISE_OVERHEAD], answer[NOISE_OVERHEAD], forged[NOISE_OVERHEAD] = { 0 },
							       empty;

	expect(noise_write_hello(&initiator, &ephemerals[0], none, hello), 0);
	for (size_t len = 0; len <= sizeof(forged); len++) {
		struct slice message = { forged, len };

		expect(noise_read_hello(&responder, message, &empty), -EBADMSG);
		expect(noise_read_answer(&initiator, message, &empty, &ours), -EBADMSG);
	}
	expect(noise_read_hello(&responder, (struct slice){ hello, sizeof(hello) }, &empty), 0);
	expect(noise_write_answer(&responder, &ephemerals[1], none, answer, &theirs), 0);
	expect(noise_read_answer(&initiator, (struct slice){ hello, sizeof(hello) }, &empty, &ours),
	       -EBADMSG);
	expect(noise_read_answer(&initiator, (struct slice){ answer, sizeof(answer) }, &empty,
				 &ours),
	       0);
	ck_assert_mem_eq(&ours.send, &theirs.receive, SECRET_LEN);
	ck_assert_mem_eq(&ours.receive, &theirs.send, SECRET_LEN);
	ck_assert_mem_ne(&ours.send, &ours.receive, SECRET_LEN);
}
END_TEST

int main(int argc, char **argv)
{
	printf("back ends: %s and %s\n", aead_libcrypto.name, aead_backend());
	harness_add_loop(sealing_matches_the_published_answer, 2);
	harness_add_loop(each_back_end_opens_what_the_other_seals, 2);
	harness_add_loop(any_changed_bit_is_refused, 2);
	harness_add(a_hello_needs_the_same_key_and_prologue);
	harness_add(forged_messages_do_not_spoil_a_handshake);
	return harness_run(argc, argv);
}
