/* The spelling that settings and key files share: spaces, quotes, comments, lists and near misses.
 * All of these but text_distance() cut the text in place. */
#pragma once

#include <stddef.h>

#define LIST_SEPARATORS ", \t"

/* Removes what comes unseen with text pasted from a web page: no-break spaces become plain ones,
 * and characters of no width go. */
void text_drop_invisible(char *text);
char *text_trim(char *text);
/* Trims, and removes one pair of quotes, straight or curly, from around the whole. */
char *text_unquote(char *text);
/* Removes one pair of brackets from around the whole of a trimmed list, as in "[a, b]". */
char *text_unbracket(char *text);
/* Cuts at a '#' or ';' that begins a word outside quotes. */
void text_cut_comment(char *text);
/* The next item of the list at *@cursor, unquoted, or NULL. Empty items are passed over. */
char *text_next_item(char **cursor, const char *separators);
/* How many letters must be added, removed or replaced to turn @typed into @known, in any case. */
size_t text_distance(const char *typed, const char *known);
