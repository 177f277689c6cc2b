/* Settings that are words: switches, choices, paths and the socket's group. */
#include "daemon/config/setting.h"
#include "daemon/config/text.h"

#include <ctype.h>
#include <grp.h>
#include <strings.h>

static const char unknown_word[] = "is not known";

static int index_of(const char *const *words, const char *text)
{
	for (int i = 0; words[i]; i++)
		if (!strcasecmp(text, words[i]))
			return i;
	return -1;
}

static const char *parse_bool(const struct setting *setting, char *text, void *field)
{
	static const char *const pairs[] = { "no", "yes", "false", "true", "off",
					     "on", "0",	  "1",	   NULL };
	int index = index_of(pairs, text);

	*(bool *)field = index % 2;
	return index < 0 ? unknown_word : NULL;
}

static void print_bool(const struct setting *setting, const void *field, FILE *out)
{
	fputs(*(const bool *)field ? "yes" : "no", out);
}

static const char *parse_choice(const struct setting *setting, char *text, void *field)
{
	int index = index_of(setting->words, text);

	*(unsigned *)field = (unsigned)index;
	return index < 0 ? unknown_word : NULL;
}

static void print_choice(const struct setting *setting, const void *field, FILE *out)
{
	fputs(setting->words[*(const unsigned *)field], out);
}

static void print_words(const struct setting *setting, unsigned set, FILE *out)
{
	const char *separator = "";

	for (unsigned i = 0; setting->words[i]; i++) {
		if (set & 1U << i) {
			fprintf(out, "%s%s", separator, setting->words[i]);
			separator = ", ";
		}
	}
}

static void describe_choice(const struct setting *setting, FILE *out)
{
	fputs("one of ", out);
	print_words(setting, UINT_MAX, out);
}

static const char *parse_set(const struct setting *setting, char *text, void *field)
{
	unsigned *set = field;

	text = text_unbracket(text);
	if (!strcasecmp(text, "auto"))
		return NULL;
	for (const char *item; (item = text_next_item(&text, LIST_SEPARATORS));) {
		int index = index_of(setting->words, item);

		if (index < 0)
			return "holds an unknown name";
		*set |= 1U << index;
	}
	return *set ? NULL : "is empty";
}

static void print_set(const struct setting *setting, const void *field, FILE *out)
{
	if (*(const unsigned *)field)
		print_words(setting, *(const unsigned *)field, out);
	else
		fputs("auto", out);
}

static void describe_set(const struct setting *setting, FILE *out)
{
	fputs("auto, or any of ", out);
	print_words(setting, UINT_MAX, out);
}

const char *setting_copy_name(char *name, size_t size, const char *text)
{
	if (!*text)
		return "is empty";
	if (strlen(text) >= size)
		return "is too long";
	for (const char *at = text; *at; at++)
		if (iscntrl((unsigned char)*at) || *at == '"')
			return "holds a stray quote or control character";
	memcpy(name, text, strlen(text) + 1);
	return NULL;
}

static const char *parse_path(const struct setting *setting, char *text, void *field)
{
	return setting_copy_name(field, setting->size, text);
}

static void print_name(const struct setting *setting, const void *field, FILE *out)
{
	fprintf(out, strpbrk(field, "#;'") ? "\"%s\"" : "%s", (const char *)field);
}

bool setting_parse_id(const char *text, id_t *id)
{
	char *end;
	unsigned long long value = strtoull(text, &end, 10);

	*id = (id_t)value;
	return isdigit((unsigned char)*text) && !*end && value < (id_t)-1;
}

static const char *parse_group(const struct setting *setting, char *text, void *field)
{
	struct socket_group *group = field;
	bool automatic = !strcasecmp(text, "auto");
	const struct group *entry = getgrnam(automatic ? "xport" : text);

	group->gid = entry ? entry->gr_gid : (gid_t)-1;
	if (automatic)
		return NULL;
	if (!entry && !setting_parse_id(text, &group->gid))
		return "is not a group of this system";
	return setting_copy_name(group->name, sizeof(group->name), text);
}

static void print_group(const struct setting *setting, const void *field, FILE *out)
{
	const struct socket_group *group = field;

	print_name(setting, *group->name ? group->name : "auto", out);
}

const struct setting_type type_bool = { parse_bool, print_bool, .allowed = "yes or no" };
const struct setting_type type_choice = { parse_choice, print_choice, .describe = describe_choice };
const struct setting_type type_set = { parse_set, print_set, .describe = describe_set };
const struct setting_type type_path = { parse_path, print_name, .allowed = "a file's path" };
const struct setting_type type_group = { parse_group, print_group,
					 .allowed = "auto, or a group's name or number" };
