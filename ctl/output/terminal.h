/* Writes for people. Whatever passes through here stays text: a byte that is not part of a visible
 * UTF-8 character is shown as \xNN, so no name can move the cursor or start a line. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#define PRINTF_LIKE(n) __attribute__((format(printf, (n), (n) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum exit_code {
	EXIT_OK,
	EXIT_FAILED,
	EXIT_USAGE,
	EXIT_NO_DAEMON, /* not running, not answering, or not letting us in */
};

enum tint { TINT_NONE, TINT_BOLD, TINT_GOOD, TINT_WARNING, TINT_BAD };

/* Returns @pointer, or exits if an allocation left it NULL. */
void *allocated(void *pointer) __attribute__((returns_nonnull));
/* The caller frees what these two return. */
char *printable(const char *text);
char *printable_format(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));
/* The columns that printable text takes. */
int printable_width(const char *text);

/* Whether @stream is a terminal that takes cursor movements. */
bool is_terminal(FILE *stream);
/* Writes printable text to standard output, in colour if that is a terminal. */
void put_tinted(enum tint tint, const char *text);
/* One line on standard output. */
void say(enum tint tint, const char *format, ...) PRINTF_LIKE(2);
/* One line on standard error, after the program's name. Returns @code. */
int fail(int code, const char *format, ...) PRINTF_LIKE(2);
/* What to do about the failure just shown. */
void advise(const char *format, ...) PRINTF_LIKE(1);
