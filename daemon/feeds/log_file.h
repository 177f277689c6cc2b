/* One log as the daemon keeps it: its file, its record, its charge, and how far it is written.
 * A feed has one for each publisher, and a mirror also begins a new one after each gap. */
#pragma once

#include "daemon/base/list.h"
#include "daemon/endpoints/runtime.h"
#include "daemon/state/feed_records.h"
#include "daemon/state/restore.h"

struct log_file {
	const struct runtime *runtime;
	struct log_record *record;
	struct log log;
	int fd; /* -1 once it is released */
	struct user *payer;
	uint64_t charged;

	uint64_t tail; /* as the writer showed it at the last look */
	struct log_point end;
	uint64_t safe_from; /* the publisher cannot be overwriting anything from here on */
	uint64_t filled_ns[2 * LOG_CHUNKS]; /* when each chunk was first seen full */
	TAILQ_ENTRY(log_file) in_feed;
};

/* Makes the log that @wanted describes. -EDQUOT: it can never fit. -EAGAIN: try again soon. */
int log_file_create(struct log_file **file, const struct runtime *runtime,
		    const struct log_record *wanted);
int log_file_restore(struct log_file **file, const struct runtime *runtime, struct restore *restore,
		     struct log_record *record);
/* Lets go of the file, and keeps the record. */
void log_file_release(struct log_file *file);
void log_file_remove(struct log_file *file);
/* Frees this process's view alone. */
void log_file_forget(struct log_file *file);

/* Takes in how far it is written. False: it is corrupt. */
bool log_file_refresh(struct log_file *file);
void log_file_end(struct log_file *file, uint32_t ending);
/* Charges for pages up to about @wanted, and returns the position that may be written up to. */
uint64_t log_file_grow(struct log_file *file, uint64_t wanted);
/* By when the message at @position had been published, or NEVER if that is not known yet. */
uint64_t log_file_published_ns(const struct log_file *file, uint64_t position);
/* Its end, if the log is corrupt. */
struct log_point log_file_find(const struct log_file *file, enum log_place place);
/* A descriptor that cannot be mapped for writing, or a negative errno. */
int log_file_open_read_only(const struct log_file *file);

static inline uint64_t log_file_id(const struct log_file *file)
{
	return file->record->id;
}

static inline bool log_file_is_open(const struct log_file *file)
{
	return load_relaxed(&file->record->state) == LOG_OPEN;
}

static inline bool log_file_is_released(const struct log_file *file)
{
	return file->fd < 0;
}

static inline bool log_file_has_grown(const struct log_file *file)
{
	return load_relaxed(&file->log.head->tail) != file->tail;
}

static inline bool log_file_has_lost(const struct log_file *file, uint64_t position)
{
	return !log_still_holds(&file->log, position);
}
