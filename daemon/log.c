#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { LINE_BYTES = 1024 };

static int level = LOG_INFO;

void log_set_level(int priority)
{
	level = priority;
}

void log_at(int priority, const char *format, ...)
{
	char raw[LINE_BYTES], line[4 * LINE_BYTES], *out = line;
	va_list arguments;

	if (priority > level)
		return;
	va_start(arguments, format);
	vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);
	for (const unsigned char *in = (unsigned char *)raw; *in; in++)
		out += sprintf(out, *in < ' ' || *in > '~' ? "\\x%02x" : "%c", *in);
	*out = '\0';
	if (getenv("JOURNAL_STREAM"))
		fprintf(stderr, "<%d>%s\n", priority, line);
	else
		fprintf(stderr, "xportd: %s\n", line);
}
