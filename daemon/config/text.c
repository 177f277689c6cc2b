#include "daemon/config/text.h"

#include "daemon/base/util.h"
#include "daemon/config/lists.h"

#include <ctype.h>
#include <string.h>

static bool is_space(char c)
{
	return isspace((unsigned char)c);
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* The length of whichever of @marks begins @text, or 0. */
static size_t mark_len(const char *text, const char *const *marks)
{
	for (; *marks; marks++)
		if (starts_with(text, *marks))
			return strlen(*marks);
	return 0;
}

void text_drop_invisible(char *text)
{
	static const char *const spaces[] = { "\u00a0", "\u202f", NULL };
	/* Soft hyphen, zero-width space, direction marks, word joiner and byte order mark. */
	static const char *const hidden[] = { "\u00ad", "\u200b", "\u200e", "\u200f", "\u202a",
					      "\u202c", "\u2060", "\ufeff", NULL };
	char *out = text;

	for (size_t len; *text; text += len) {
		if (isascii(*text) || !(len = mark_len(text, spaces) + mark_len(text, hidden))) {
			*out++ = *text;
			len = 1;
		} else if (mark_len(text, spaces)) {
			*out++ = ' ';
		}
	}
	*out = '\0';
}

/* Editors turn straight quotes into curly ones, and not always into a matching pair. */
static const char *const *quotes_like(const char *text)
{
	static const char *const doubles[] = { "\"", "\u201c", "\u201d", "\u201e", NULL };
	static const char *const singles[] = { "'", "\u2018", "\u2019", NULL };

	if (mark_len(text, doubles))
		return doubles;
	return mark_len(text, singles) ? singles : NULL;
}

static size_t quote_len(const char *text)
{
	const char *const *quotes = quotes_like(text);

	return quotes ? mark_len(text, quotes) : 0;
}

/* The quote that closes the one at @text, or NULL. One within a word is an apostrophe. */
static char *closing_quote(char *text)
{
	const char *const *quotes = quotes_like(text);

	for (char *at = text + quote_len(text); quotes && *at; at++) {
		size_t len = mark_len(at, quotes);

		if (len && !isalnum((unsigned char)at[len]) && at[len] != '/')
			return at;
	}
	return NULL;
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
	if (!end || end[quote_len(end)])
		return text;
	*end = '\0';
	return text_trim(text + quote_len(text));
}

char *text_unbracket(char *text)
{
	static const char opening[] = "[({", closing[] = "])}";
	const char *kind = *text ? strchr(opening, *text) : NULL;
	size_t depth = 0;

	for (char *at = text; kind && *at; at++) {
		depth += *at == *kind;
		if (*at != closing[kind - opening] || --depth)
			continue;
		if (at[1])
			break;
		*at = '\0';
		return text_trim(text + 1);
	}
	return text;
}

void text_cut_comment(char *text)
{
	/* Once a quote is left open, looking for the end of each later one would take too long. */
	bool quotes_close = true;

	for (char *at = text; *at; at++) {
		bool after_space = at == text || is_space(at[-1]);

		if (after_space && strchr("#;", *at)) {
			*at = '\0';
			return;
		}
		if (quotes_close && (after_space || strchr("=:,[", at[-1])) && quote_len(at)) {
			char *end = closing_quote(at);

			quotes_close = end;
			at = end ? end : at;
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
