/* The settings and keys of every release must open, whole, in each later one. The files in
 * release-0.1.0/ never change: edited.printed is what that release made of edited.conf. */
#include "daemon/crypto/key.h"
#include "tests/e2e/harness/harness.h"

#define OLD SOURCE_ROOT "/tests/service/release-0.1.0/"

/* Leaves in @list a sorted line "[section] key = value" for each that @command prints. */
static void list_settings(const char *command, const char *list)
{
	shell("%s >printed", command);
	shell("awk '/^\\[/ { at = $0 } /^[a-z]/ { $1 = $1; print at, $0 }' printed | sort >%s",
	      list);
}

static void expect_settings_kept(const char *file, const char *old_print)
{
	list_settings(text("cat %s", old_print), "old");
	list_settings(text("xportd -c %s --print-config", file), "new");
	ck_assert_str_eq(shell("wc -l <old"), "56\n");
	ck_assert_str_eq(shell("comm -23 old new"), "");
}

START_TEST(the_shipped_file_gives_the_defaults)
{
	ck_assert_str_eq(shell("xportd -c " OLD "shipped.conf --print-config"),
			 shell("xportd -c /dev/null --print-config"));
}
END_TEST

START_TEST(every_line_of_the_shipped_file_may_be_uncommented)
{
	shell("sed 's/^#\\([a-z]\\)/\\1/' " OLD "shipped.conf >all.conf");
	expect_settings_kept("all.conf", "all.conf");
}
END_TEST

START_TEST(an_edited_file_keeps_every_value)
{
	expect_settings_kept(OLD "edited.conf", OLD "edited.printed");
	expect_settings_kept(OLD "edited.printed", OLD "edited.printed");
}
END_TEST

START_TEST(a_key_file_keeps_every_key)
{
	struct keyring ring;
	struct key_error error;

	shell("install -m 600 " OLD "rotating.key key");
	expect(keyring_load(&ring, "key", "key", &error), 0);
	ck_assert_uint_eq(ring.count, 2);
	ck_assert_str_eq(ring.keys[0].fingerprint, "30a91043e2705241");
	ck_assert_str_eq(ring.keys[1].fingerprint, "a1127585c1960c2a");
}
END_TEST

int main(int argc, char **argv)
{
	harness_add(the_shipped_file_gives_the_defaults);
	harness_add(every_line_of_the_shipped_file_may_be_uncommented);
	harness_add(an_edited_file_keeps_every_value);
	harness_add(a_key_file_keeps_every_key);
	return harness_run(argc, argv);
}
