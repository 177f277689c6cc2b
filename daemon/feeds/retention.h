/* How far a log's writer may go: a whole log beyond the slowest reader that it still waits for. */
#pragma once

#include "daemon/feeds/log_file.h"

struct retention {
	const struct log_file *file;
	uint64_t now_ns, max_lag_ns;
	uint64_t floor;	      /* that reader's position; UINT64_MAX if there is none */
	uint64_t deadline_ns; /* when the writer stops waiting for it */
};

struct retention retention_begin(const struct log_file *file, uint64_t now_ns);
/* Counts a reader at @position, and returns whether it is now the slowest. */
bool retention_hold(struct retention *retention, uint64_t position);
uint64_t retention_limit(const struct retention *retention);
/* Where the slowest reader should report from, or UINT64_MAX while the log has room enough. */
uint64_t retention_report_at(const struct retention *retention);
/* Where the writer should report from. */
uint64_t retention_review_at(const struct retention *retention);
