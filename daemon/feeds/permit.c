#include "daemon/feeds/permit.h"

#include "daemon/endpoints/access.h"

#include <errno.h>

bool permit_check(struct permit *permit, const struct gate *gate,
		  const struct credentials *credentials, uint32_t to_user)
{
	if (!gate->file || permit_error(permit))
		return false;
	if (access_admits(endpoint_record(gate->endpoint), credentials, to_user))
		return !permit_is_granted(permit);
	permit->vetted = permit_is_granted(permit) ? log_file_id(gate->file) - 1 : 0;
	store_release(&permit->error, EACCES);
	return false;
}

void permit_grant(struct permit *permit, uint64_t generation, uint64_t sequence)
{
	permit->sequence = (uint32_t)sequence;
	store_release(&permit->generation, generation);
}

bool permit_allows(const struct permit *permit, const struct log_file *file)
{
	return log_file_id(file) <= permit->vetted ||
	       (permit_is_granted(permit) &&
		generation_follows(file->record->generation, load_relaxed(&permit->generation)));
}

void permit_revoke(struct permit *permit, const struct feed *feed, int error)
{
	const struct log_file *file;

	TAILQ_FOREACH(file, &feed->logs, in_feed)
		if (permit_allows(permit, file))
			permit->vetted = log_file_id(file);
	if (error)
		store_release(&permit->error, error);
	else
		store_release(&permit->generation, 0);
}

struct log_file *permit_next_log(const struct permit *permit, const struct feed *feed, uint64_t id)
{
	struct log_file *file = feed_log_from(feed, id);

	while (file && (log_file_is_released(file) || !permit_allows(permit, file)))
		file = TAILQ_NEXT(file, in_feed);
	return file;
}
