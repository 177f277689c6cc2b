#include "ctl/output/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

void *allocated(void *pointer)
{
	if (pointer)
		return pointer;
	fputs("xportctl: out of memory\n", stderr);
	exit(EXIT_FAILED);
}

/* Returns the bytes of the character at @text, or 0 if it is broken or takes no column. */
static size_t visible_character(const char *text, int *width)
{
	wchar_t character;
	size_t len = mbrtowc(&character, text, strnlen(text, MB_CUR_MAX), &(mbstate_t){ 0 });

	*width = len && len <= MB_CUR_MAX ? wcwidth(character) : 0;
	return *width > 0 ? len : 0;
}

char *printable(const char *text)
{
	char *copy = allocated(malloc(strlen(text) * strlen("\\xNN") + 1));
	char *end = copy;

	while (*text) {
		int width;
		size_t len = visible_character(text, &width);

		if (len)
			end = mempcpy(end, text, len);
		else
			end += sprintf(end, "\\x%02x", (unsigned char)*text);
		text += len ?: 1;
	}
	*end = '\0';
	return copy;
}

char *printable_format(const char *format, va_list arguments)
{
	char *raw;

	if (vasprintf(&raw, format, arguments) < 0)
		raw = NULL;

	char *text = printable(allocated(raw));
	free(raw);
	return text;
}

int printable_width(const char *text)
{
	int total = 0;

	for (int width; *text; total += width)
		text += visible_character(text, &width) ?: 1;
	return total;
}

bool is_terminal(FILE *stream)
{
	return isatty(fileno(stream)) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
}

void put_tinted(enum tint tint, const char *text)
{
	static const char *const codes[] = {
		[TINT_BOLD] = "1",
		[TINT_GOOD] = "32",
		[TINT_WARNING] = "33",
		[TINT_BAD] = "31",
	};

	if (tint != TINT_NONE && !*(getenv("NO_COLOR") ?: "") && is_terminal(stdout))
		printf("\033[%sm%s\033[0m", codes[tint], text);
	else
		fputs(text, stdout);
}

void say(enum tint tint, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *text = printable_format(format, arguments);
	va_end(arguments);
	put_tinted(tint, text);
	putchar('\n');
	free(text);
}

__attribute__((format(printf, 2, 0))) static void complain(const char *prefix, const char *format,
							   va_list arguments)
{
	char *text = printable_format(format, arguments);

	fflush(stdout);
	fprintf(stderr, "%s%s\n", prefix, text);
	free(text);
}

int fail(int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	complain("xportctl: ", format, arguments);
	va_end(arguments);
	return code;
}

void advise(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	complain("", format, arguments);
	va_end(arguments);
}
