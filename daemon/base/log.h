/* One line per event on standard error, with a priority when that is the journal. */
#pragma once

#include <stdbool.h>
#include <syslog.h>

void log_set_level(int priority);
/* Unless it @waits, a line that would block is dropped, and a later line says how many were. */
void log_set_waiting(bool waits);
/* Control characters in the result are escaped, so arguments may come from anyone. */
void log_at(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_at(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_at(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_DEBUG, __VA_ARGS__)
