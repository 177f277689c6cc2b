/* The handshake, against the cacophony project's vector in the file that $NOISE_VECTORS names. */
#include "daemon/crypto/backend.h"
#include "daemon/crypto/noise.h"
#include "tests/e2e/harness/harness.h"

#include <json-c/json.h>
#include <stdio.h>

enum { MESSAGE_MAX = 256 };

struct decoded {
	uint8_t bytes[MESSAGE_MAX];
	size_t len;
};

static json_object *vectors;

/* @pointer is a JSON pointer within the first vector. */
static struct decoded hex_at(const char *pointer)
{
	struct decoded out = { 0 };
	json_object *value;

	expect(json_pointer_getf(vectors, &value, "/vectors/0/%s", pointer), 0);
	for (const char *hex = json_object_get_string(value); *hex; hex += 2) {
		require(out.len < MESSAGE_MAX, "%s is too long", pointer);
		out.bytes[out.len++] = strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
	}
	return out;
}

static struct secret secret_at(const char *pointer)
{
	struct secret secret;

	memcpy(&secret, hex_at(pointer).bytes, sizeof(secret));
	return secret;
}

static struct slice slice_of(const struct decoded *decoded)
{
	return (struct slice){ decoded->bytes, decoded->len };
}

static struct noise started(const char *side)
{
	struct secret psk = secret_at(text("%s_psks/0", side));
	struct decoded prologue = hex_at(text("%s_prologue", side));
	struct noise noise;

	expect(noise_start(&noise, &psk, slice_of(&prologue)), 0);
	return noise;
}

/* Passes message @index of the vector, from side @index % 2 to the other. */
static void shake_hands(int index, struct noise sides[2], struct noise_keys keys[2])
{
	struct decoded payload = hex_at(text("messages/%d/payload", index));
	struct decoded message = hex_at(text("messages/%d/ciphertext", index));
	struct secret ephemeral = secret_at(index ? "resp_ephemeral" : "init_ephemeral");
	uint8_t written[MESSAGE_MAX], read[MESSAGE_MAX];

	if (!index) {
		expect(noise_write_hello(&sides[0], &ephemeral, slice_of(&payload), written), 0);
		expect(noise_read_hello(&sides[1], slice_of(&message), read), 0);
	} else {
		expect(noise_write_answer(&sides[1], &ephemeral, slice_of(&payload), written,
					  &keys[1]),
		       0);
		expect(noise_read_answer(&sides[0], slice_of(&message), read, &keys[0]), 0);
	}
	ck_assert_uint_eq(message.len, payload.len + NOISE_OVERHEAD);
	ck_assert_mem_eq(written, message.bytes, message.len);
	ck_assert_mem_eq(read, payload.bytes, payload.len);
}

static void transport(int index, const struct noise_keys keys[2], bool portable)
{
	struct aead *(*create)(const struct secret *) = portable ? aead_libcrypto.create : aead_new;
	struct aead *sealer = create(&keys[index % 2].send);
	struct aead *opener = create(&keys[!(index % 2)].receive);
	struct decoded payload = hex_at(text("messages/%d/payload", index));
	struct decoded message = hex_at(text("messages/%d/ciphertext", index));
	const struct slice none = { NULL, 0 };
	uint64_t nonce = index / 2 - 1;
	uint8_t out[MESSAGE_MAX];

	aead_seal(sealer, nonce, none, slice_of(&payload), out);
	ck_assert_mem_eq(out, message.bytes, message.len);
	ck_assert(aead_open(opener, nonce, none, slice_of(&message), out));
	ck_assert_mem_eq(out, payload.bytes, payload.len);
	aead_free(sealer);
	aead_free(opener);
}

START_TEST(every_message_matches_the_vector)
{
	struct noise sides[] = { started("init"), started("resp") };
	struct noise_keys keys[2];

	shake_hands(0, sides, keys);
	shake_hands(1, sides, keys);
	for (int side = 0; side < 2; side++)
		ck_assert_mem_eq(&sides[side].hash, hex_at("handshake_hash").bytes, SECRET_LEN);
	for (int index = 2; index < 6; index++)
		transport(index, keys, _i);
}
END_TEST

int main(int argc, char **argv)
{
	const char *path = getenv("NOISE_VECTORS");

	harness_need(path && !access(path, F_OK), "the file that $NOISE_VECTORS names");
	vectors = json_object_from_file(path);
	harness_add_loop(every_message_matches_the_vector, 2);
	return harness_run(argc, argv);
}
