#include "daemon/base/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Escaped and with its prefix, a line stays within PIPE_BUF. */
enum { LINE_BYTES = 1020 };

static atomic_int level = LOG_INFO;
static atomic_bool may_wait = true;
static atomic_uint dropped;

void log_set_level(int priority)
{
	level = priority;
}

void log_set_waiting(bool waits)
{
	may_wait = waits;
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

/* Returns false if that would wait. A pipe that is ready takes a whole line. */
static bool write_line(int priority, const char *line)
{
	if (!may_wait && poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, 0) < 1)
		return false;
	if (stderr_is_journal())
		fprintf(stderr, "<%d>%s\n", priority, line);
	else
		fprintf(stderr, "xportd: %s\n", line);
	return true;
}

static void report_dropped(void)
{
	unsigned count = atomic_exchange(&dropped, 0);
	char line[LINE_BYTES];

	snprintf(line, sizeof(line), "%u log lines were dropped: the log was not being read",
		 count);
	if (count && !write_line(LOG_WARNING, line))
		dropped += count;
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
	report_dropped();
	dropped += !write_line(priority, line);
}
