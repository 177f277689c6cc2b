#include "daemon/feeds/retention.h"

#include "daemon/base/util.h"

struct retention retention_begin(const struct log_file *file, uint64_t now_ns)
{
	const struct log_record *record = file->record;
	uint64_t max_lag_ns = record->max_lag_ms < 0 ? NEVER : MSEC(record->max_lag_ms);

	/* A mirror gives up on a subscriber before the publisher's node gives up on the mirror, or
	 * all the subscribers here would pay for the slowest. */
	if (record->name.mirror && max_lag_ns != NEVER)
		max_lag_ns -= max_lag_ns / 8;
	return (struct retention){ file, now_ns, max_lag_ns, UINT64_MAX, NEVER };
}

bool retention_hold(struct retention *retention, uint64_t position)
{
	const struct log_file *file = retention->file;

	position = MIN(position, file->end.position) & ~UINT64_C(7);
	if (!retention->max_lag_ns || position >= retention->floor ||
	    log_file_has_lost(file, position))
		return false;

	uint64_t published_ns = log_file_published_ns(file, position);
	uint64_t deadline_ns = published_ns + MIN(retention->max_lag_ns, NEVER - published_ns);
	if (deadline_ns <= retention->now_ns)
		return false;
	retention->floor = position;
	retention->deadline_ns = deadline_ns;
	return true;
}

uint64_t retention_limit(const struct retention *retention)
{
	return retention->floor == UINT64_MAX ? UINT64_MAX
					      : retention->floor + retention->file->log.size;
}

/* No message is over a quarter of the log, so a writer that waits has filled over half. */
uint64_t retention_report_at(const struct retention *retention)
{
	const struct log_file *file = retention->file;

	if (retention_limit(retention) >= file->end.position + file->log.size / 2)
		return UINT64_MAX;
	return retention->floor + file->log.size / 2;
}

uint64_t retention_review_at(const struct retention *retention)
{
	const struct log_file *file = retention->file;
	uint64_t written = file->end.position - file->log.origin.position;

	/* More often while the log is young, so that its charge keeps up. */
	return file->end.position + MIN(file->log.size / 4, MAX(written / 2, BLOCK_BYTES));
}
