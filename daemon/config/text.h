/* The spelling that settings share: spaces, quotes, comments, lists and near misses. All of these
 * but text_distance() cut the text in place. */
#pragma once

#include <stddef.h>

#define LIST_SEPARATORS ", \t"

char *text_trim(char *text);
/* Trims, and removes one pair of quotes from around the whole. */
char *text_unquote(char *text);
/* Cuts at a '#' or ';' that begins a word outside quotes. */
void text_cut_comment(char *text);
/* The next item of the list at *@cursor, unquoted, or NULL. Empty items are passed over. */
char *text_next_item(char **cursor, const char *separators);
/* How many letters must be added, removed or replaced to turn @typed into @known, in any case. */
size_t text_distance(const char *typed, const char *known);
