/* One line on a terminal that shows how far a stream has come. Elsewhere it shows nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PROGRESS_EVERY_MS = 200 };

struct progress {
	bool shown;
	uint64_t bytes, total; /* a total of 0 is unknown */
	uint64_t started_ns, drawn_ns;
};

struct progress progress_start(bool wanted, uint64_t total);
void progress_add(struct progress *progress, uint64_t bytes);
/* Leaves the last figures on a line of their own. */
void progress_finish(struct progress *progress);
