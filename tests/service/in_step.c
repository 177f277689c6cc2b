/* Holds etc/xportd.conf and xportd.conf(5) to the settings table. */
#include "daemon/config/setting.h"
#include "tests/e2e/harness/harness.h"

/* Each makes one line of an entry: "section.key = default", and in the manual its words. */
#define SAMPLE_ENTRIES                                                                             \
	"awk '/^\\[/ { section = substr($0, 2, length - 2) }"                                      \
	" /^#[a-z]/ { print section \".\" substr($0, 2) }' " SOURCE_ROOT "/etc/xportd.conf"
#define MANUAL_ENTRIES                                                                             \
	"awk '/^\\.S[sh] / { section = $2 ~ /^\\[/ ? substr($2, 2, length($2) - 2) : \"\" }"       \
	" /^\\.(It|El)/ { if (entry) print entry; entry = \"\" } entry { entry = entry \" \" $0 }" \
	" section && /^\\.It Cm [a-z0-9_]* No = / { entry = section \".\" substr($0, 8) \" |\" }'" \
	" " SOURCE_ROOT "/man/xportd.conf.5"

static char *print(const struct setting *setting, const void *field)
{
	char value[PATH_MAX] = "";
	FILE *out = fmemopen(value, sizeof(value), "w");

	setting->type->print(setting, field, out);
	fclose(out);
	return text("%s", value);
}

static size_t count_lines(const char *lines)
{
	size_t count = 0;

	for (; *lines; lines++)
		count += *lines == '\n';
	return count;
}

static size_t count_settings(void)
{
	size_t count = 0;

	while (setting_at(count))
		count++;
	return count;
}

START_TEST(each_default_is_spelled_as_it_prints)
{
	static struct config config;

	ck_assert(config_load(&config, &(struct config_sources){ 0 }));
	for (size_t i = 0; i < count_settings(); i++)
		ck_assert_str_eq(print(setting_at(i), (char *)&config + setting_at(i)->offset),
				 setting_at(i)->fallback);
}
END_TEST

START_TEST(the_sample_shows_each_default_and_sets_nothing)
{
	const char *entries = shell(SAMPLE_ENTRIES);

	for (size_t i = 0; i < count_settings(); i++) {
		const struct setting *setting = setting_at(i);
		const char *line = text("%s =%s%s\n", setting->name, *setting->fallback ? " " : "",
					setting->fallback);

		require(strstr(entries, line), "the sample lacks %s", line);
	}
	ck_assert_uint_eq(count_lines(entries), count_settings());
	expect(shell_status("grep '^[^#[]' " SOURCE_ROOT "/etc/xportd.conf"), 1);
}
END_TEST

static void check_entry(const struct setting *setting, const char *entry)
{
	require(!strstr(entry, "Needs a restart.") == setting->live,
		"%s: the manual and the table differ on \"Needs a restart.\"", setting->name);
	for (size_t i = 0; setting->words && setting->words[i]; i++)
		require(strstr(entry, setting->words[i]), "%s: the manual lacks the word %s",
			setting->name, setting->words[i]);
	if (!setting->max)
		return;

	const char *range =
		text(" %s to %s", print(setting, &setting->min), print(setting, &setting->max));
	require(strstr(entry, range), "%s: the manual lacks the range%s", setting->name, range);
}

START_TEST(the_manual_gives_each_default_range_and_need_of_a_restart)
{
	const char *entries = shell(MANUAL_ENTRIES);

	for (size_t i = 0; i < count_settings(); i++) {
		const struct setting *setting = setting_at(i);
		const char *head =
			text("%s No = %s |", setting->name,
			     *setting->fallback ? text("Ql %s", setting->fallback) : "Em empty");
		const char *entry = strstr(entries, head);

		require(entry, "the manual lacks %s", head);
		check_entry(setting, text("%.*s", (int)strcspn(entry, "\n"), entry));
	}
	ck_assert_uint_eq(count_lines(entries), count_settings());
}
END_TEST

int main(int argc, char **argv)
{
	harness_add(each_default_is_spelled_as_it_prints);
	harness_add(the_sample_shows_each_default_and_sets_nothing);
	harness_add(the_manual_gives_each_default_range_and_need_of_a_restart);
	return harness_run(argc, argv);
}
