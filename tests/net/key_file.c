/* The key file's format, which must stay readable for ever. */
#include "daemon/crypto/key.h"
#include "tests/e2e/harness/harness.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define COUNTING "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="
#define ZEROS "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
#define FOUR_KEYS ZEROS "\n" ZEROS "\n" ZEROS "\n" ZEROS "\n"

static struct keyring ring;
static struct key_error error;

static int load(const char *contents, mode_t mode)
{
	FILE *file = fopen("keys", "w");

	require(file && fputs(contents, file) >= 0 && !fclose(file) && !chmod("keys", mode), "%m");
	return keyring_load(&ring, "keys", "keys", &error);
}

static void expect_error(const char *start)
{
	require(!strncmp(error.text, start, strlen(start)), "it said: %s", error.text);
}

static const char *const same_files[] = {
	COUNTING "\n" ZEROS "\n",
	COUNTING "\n" ZEROS,
	"\xef\xbb\xbf" COUNTING "\r\n" ZEROS "\r\n",
	"\xef\xbb\xbf# new\n\n \t" COUNTING " \t# since May\r\n   \n" ZEROS "#old\n#" ZEROS,
	COUNTING "\u00a0\n\u200b" ZEROS "\u00a0\r\n",
	"\"" COUNTING "\"\n\u201c" ZEROS "\u201d",
};

START_TEST(layout_means_nothing)
{
	expect(load(same_files[_i], 0600), 0);
	ck_assert_uint_eq(ring.count, 2);
	for (int i = 0; i < SECRET_LEN; i++) {
		ck_assert_uint_eq(ring.keys[0].secret.bytes[i], i);
		ck_assert_uint_eq(ring.keys[1].secret.bytes[i], 0);
	}
	ck_assert_str_eq(ring.keys[0].fingerprint, "30a91043e2705241");
}
END_TEST

static const struct {
	const char *contents, *error;
} bad_files[] = {
	{ "", "keys: holds no key" },
	{ "# " ZEROS "\n\n", "keys: holds no key" },
	{ ZEROS "\n\nsecret\n", "keys:3: not a key: it is too short" },
	{ ZEROS " " ZEROS, "keys:1: not a key: it has more than one word" },
	{ ZEROS "\u2003", "keys:1: not a key: it has a character that is not ASCII" },
	{ ZEROS " # new\r" ZEROS "\r", "keys:1: lines must end with LF" },
	{ "A" ZEROS, "keys:1: not a key: it is too long" },
	{ "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA", "keys:1: not a key" },
	{ "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA==", "keys:1: not a key" },
	{ "AAAAAAAAAAAAAAAAAAAA!AAAAAAAAAAAAAAAAAAAAAA=", "keys:1: not a key" },
	{ FOUR_KEYS FOUR_KEYS FOUR_KEYS FOUR_KEYS ZEROS, "keys:17: more than 16 keys" },
};

START_TEST(a_bad_line_is_named_but_not_quoted)
{
	expect(load(bad_files[_i].contents, 0600), -EINVAL);
	expect_error(bad_files[_i].error);
	ck_assert(!strstr(error.text, "AAAA") && !strstr(error.text, "secret"));
	ck_assert_uint_eq(ring.count, 0);
}
END_TEST

START_TEST(a_file_open_to_others_is_refused)
{
	static const mode_t modes[] = { 0644, 0604, 0622, 0602 };

	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		expect(load(ZEROS, modes[i]), -EPERM);
		expect_error(
			text("keys: others can read or change it (mode %04o: any user)", modes[i]));
	}
	expect(load(ZEROS, 0400), 0);
}
END_TEST

START_TEST(what_is_no_key_file_is_refused)
{
	shell("umask 077; mkfifo pipe; yes '#' | head -c 70000 >long; printf 'A\\0A\\0' >utf16");
	expect(keyring_load(&ring, "absent", "absent", &error), -ENOENT);
	expect_error("absent: No such file");
	/* The error is the copy's, even if the original cannot be looked at. */
	expect(keyring_load(&ring, "absent", "long/hidden", &error), -ENOENT);
	expect(keyring_load(&ring, "pipe", "pipe", &error), -EINVAL);
	expect_error("pipe: not a regular file");
	expect(keyring_load(&ring, "long", "long", &error), -EINVAL);
	expect_error("long: too large");
	expect(keyring_load(&ring, "utf16", "utf16", &error), -EINVAL);
	expect_error("utf16: not ASCII");
}
END_TEST

START_TEST(written_keys_differ_and_load_back)
{
	struct cluster_key keys[2];

	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		pattern_fill(keys[i].secret.bytes, SECRET_LEN, i);
		expect(key_from_secret(&keys[i], &keys[i].secret), 0);
	}
	ck_assert_str_ne(keys[0].fingerprint, keys[1].fingerprint);
	expect(load(text("%s\n%s\n", key_format(&keys[0]).text, key_format(&keys[1]).text), 0600),
	       0);
	ck_assert_mem_eq(ring.keys, keys, sizeof(keys));
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(layout_means_nothing, COUNT_OF(same_files));
	harness_add_loop(a_bad_line_is_named_but_not_quoted, COUNT_OF(bad_files));
	harness_add(a_file_open_to_others_is_refused);
	harness_add(what_is_no_key_file_is_refused);
	harness_add(written_keys_differ_and_load_back);
	return harness_run(argc, argv);
}
