#include "daemon/config/text.h"

#include "daemon/config/lists.h"
#include "daemon/util.h"

#include <ctype.h>

static bool is_space(char c)
{
	return isspace((unsigned char)c);
}

/* The quote that closes the one at @text, or NULL. */
static char *closing_quote(char *text)
{
	return *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
}

char *text_trim(char *text)
{
	size_t len = strlen(text);

	while (len && is_space(text[len - 1]))
		text[--len] = '\0';
	while (is_space(*text))
		text++;
	return text;
}

char *text_unquote(char *text)
{
	text = text_trim(text);

	char *end = closing_quote(text);
	if (!end || end[1])
		return text;
	*end = '\0';
	return text_trim(text + 1);
}

void text_cut_comment(char *text)
{
	for (char *at = text; *at; at++) {
		char *end = closing_quote(at);

		if (end) {
			at = end;
		} else if (strchr("#;", *at) && (at == text || is_space(at[-1]))) {
			*at = '\0';
			return;
		}
	}
}

char *text_next_item(char **cursor, const char *separators)
{
	while (*cursor) {
		char *item = text_unquote(strsep(cursor, separators));

		if (*item)
			return item;
	}
	return NULL;
}

size_t text_distance(const char *typed, const char *known)
{
	size_t row[CONFIG_NAME_MAX + 1], len = strnlen(known, CONFIG_NAME_MAX);

	for (size_t i = 0; i <= len; i++)
		row[i] = i;
	for (; *typed; typed++) {
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= len; i++) {
			size_t replaced =
				diagonal + (tolower((unsigned char)*typed) != known[i - 1]);

			diagonal = row[i];
			row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
		}
	}
	return row[len];
}
