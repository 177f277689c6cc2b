#include "daemon/base/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LINE_BYTES = 1024 };

static int level = LOG_INFO;

void log_set_level(int priority)
{
	level = priority;
}

/* The variable is inherited by processes whose standard error has since been redirected. */
static bool stderr_is_journal(void)
{
	const char *journal = getenv("JOURNAL_STREAM");
	struct stat status;
	char own[48];

	if (!journal || fstat(STDERR_FILENO, &status))
		return false;
	snprintf(own, sizeof(own), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return !strcmp(journal, own);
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
	if (stderr_is_journal())
		fprintf(stderr, "<%d>%s\n", priority, line);
	else
		fprintf(stderr, "xportd: %s\n", line);
}
