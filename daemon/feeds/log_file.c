#include "daemon/feeds/log_file.h"

#include "daemon/base/jobs.h"
#include "daemon/base/util.h"
#include "daemon/memory/quota.h"
#include "daemon/memory/send_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* What is charged for a log's head, and at first for its ring. */
enum { HEAD_CHARGE = BLOCK_BYTES, FIRST_CHARGE = 2 * BLOCK_BYTES };

static bool is_mirror(const struct log_record *record)
{
	return record->name.mirror;
}

static enum resource resource_of(const struct log_record *record)
{
	return is_mirror(record) ? RESOURCE_RECEIVE_BYTES : RESOURCE_SEND_BYTES;
}

static void set_charge(struct log_file *file, uint64_t bytes)
{
	quota_charge(file->payer, resource_of(file->record), (int64_t)(bytes - file->charged));
	quota_charge(file->payer, RESOURCE_LOG_BYTES, (int64_t)(bytes - file->charged));
	file->charged = bytes;
}

static uint64_t bytes_used(const struct log_file *file)
{
	return round_up_to(MIN(file->end.position - file->log.origin.position, file->log.size),
			   BLOCK_BYTES);
}

static struct log_file *log_file_new(const struct runtime *runtime, struct log_record *record)
{
	struct log_file *file = malloc(sizeof(*file));
	struct user *payer = file ? user_hold(runtime->quotas, record->payer) : NULL;

	if (!payer) {
		free(file);
		return NULL;
	}
	*file = (struct log_file){ .runtime = runtime,
				   .record = record,
				   .fd = -1,
				   .payer = payer,
				   .end = record->end,
				   .safe_from = UINT64_MAX };
	return file;
}

/* Takes @fd on success. */
static int map(struct log_file *file, int fd)
{
	const struct log_record *record = file->record;

	if (log_map(&file->log, fd, record->size, record->origin, is_mirror(record)) < 0)
		return -ENOMEM;
	file->fd = fd;
	quota_charge(file->payer, RESOURCE_LOGS, 1);
	set_charge(file, HEAD_CHARGE + bytes_used(file));
	return 0;
}

static int refuse(const struct log_file *file)
{
	if (!is_mirror(file->record))
		send_pools_give_back(file->payer);
	return quota_refuse(file->payer, resource_of(file->record));
}

static int make_file(struct log_file *file)
{
	const struct log_record *record = file->record;
	struct user *payer = file->payer;

	if (HEAD_CHARGE + record->size > quota_limit(payer, resource_of(record)) ||
	    HEAD_CHARGE + FIRST_CHARGE > quota_spare(payer, resource_of(record)))
		return refuse(file);
	if (!quota_spare(payer, RESOURCE_LOGS))
		return quota_refuse(payer, RESOURCE_LOGS);

	AUTO_CLOSE int fd = shared_file_create("xport-log", LOG_HEAD_BYTES + record->size);
	if (fd < 0)
		return fd == -EMFILE ? -ENFILE : fd;
	/* Or a subscriber could open its own descriptor again, through /proc, for writing. */
	if (fchmod(fd, S_IRUSR) || map(file, fd) < 0)
		return -ENOMEM;
	return ledger_put_fd(file->runtime->ledger, record, LOG_PREFIX, take_fd(&fd));
}

int log_file_create(struct log_file **created, const struct runtime *runtime,
		    const struct log_record *wanted)
{
	struct log_record *record = ledger_add(runtime->ledger, TABLE_LOGS);

	if (!record)
		return -ENOMEM;
	*record = *wanted;
	record->id = ledger_next_id(runtime->ledger);
	record->end = record->origin;

	struct log_file *file = log_file_new(runtime, record);
	int r = file ? make_file(file) : -ENOMEM;
	if (r < 0) {
		if (file)
			log_file_forget(file);
		ledger_remove(runtime->ledger, record);
		return r;
	}
	store_release(&record->state, LOG_OPEN);
	*created = file;
	return 0;
}

int log_file_restore(struct log_file **restored, const struct runtime *runtime,
		     struct restore *restore, struct log_record *record)
{
	int *fd = restore_fd(restore, record, LOG_PREFIX);
	bool is_released = load_relaxed(&record->state) == LOG_RELEASED;

	if (!is_released && *fd < 0)
		return -ENOENT;

	struct log_file *file = log_file_new(runtime, record);
	if (!file)
		return -ENOMEM;
	if (!is_released && map(file, *fd) < 0) {
		log_file_forget(file);
		return -ENOMEM;
	}
	if (!is_released) {
		*fd = -1;
		file->tail = UINT64_MAX;
	}
	*restored = file;
	return 0;
}

/* On the control thread, since unmapping and freeing up to 1 GiB would hold up every flow. */
static void unmap(struct log_file *file)
{
	if (log_file_is_released(file))
		return;
	job_queue_close_mapped(file->runtime->closer, take_fd(&file->fd), file->log.head,
			       LOG_HEAD_BYTES + 2 * file->log.size);
	file->log = (struct log){ 0 };
	quota_charge(file->payer, RESOURCE_LOGS, -1);
	set_charge(file, 0);
}

void log_file_release(struct log_file *file)
{
	if (log_file_is_released(file))
		return;
	store_release(&file->record->state, LOG_RELEASED);
	ledger_drop_fd(file->runtime->ledger, file->record, LOG_PREFIX);
	unmap(file);
}

void log_file_remove(struct log_file *file)
{
	log_file_release(file);
	ledger_remove(file->runtime->ledger, file->record);
	log_file_forget(file);
}

void log_file_forget(struct log_file *file)
{
	unmap(file);
	user_drop(file->payer);
	free(file);
}

static uint64_t chunk_of(const struct log_file *file, uint64_t position)
{
	return position / (file->log.size / LOG_CHUNKS);
}

static bool find_end(struct log_file *file)
{
	struct log_point end;

	if (log_find(&file->log, LOG_END, &end) < 0 || end.position < file->end.position ||
	    end.position > LOG_POSITION_MAX)
		return false;

	uint64_t last = chunk_of(file, end.position), count = COUNT_OF(file->filled_ns);
	for (uint64_t chunk = MAX(chunk_of(file, file->end.position), last - MIN(last, count));
	     chunk < last; chunk++)
		file->filled_ns[chunk % count] = file->runtime->now_ns;
	file->end = end;
	return true;
}

bool log_file_refresh(struct log_file *file)
{
	if (!log_file_is_open(file) || !log_file_has_grown(file))
		return true;
	file->tail = load_acquire(&file->log.head->tail);
	return find_end(file);
}

void log_file_end(struct log_file *file, uint32_t ending)
{
	file->record->ending = find_end(file) ? ending : EPROTO;
	file->record->end = file->end;
	store_release(&file->record->state, LOG_ENDED);
	set_charge(file, HEAD_CHARGE + bytes_used(file));
}

uint64_t log_file_grow(struct log_file *file, uint64_t wanted)
{
	enum resource resource = resource_of(file->record);
	uint64_t origin = file->log.origin.position, size = file->log.size;
	uint64_t held = file->charged - HEAD_CHARGE, used = bytes_used(file);
	uint64_t spare = quota_spare(file->payer, resource) & ~(uint64_t)(BLOCK_BYTES - 1);

	if (held == size)
		return UINT64_MAX;
	/* A user far from its quota is charged afterwards, so that no send waits for the daemon. */
	if (!is_mirror(file->record) && spare >= size + quota_limit(file->payer, resource) / 2) {
		set_charge(file, HEAD_CHARGE + MAX(held, used));
		return UINT64_MAX;
	}

	uint64_t needed = round_up_to(MIN(wanted - MIN(wanted, origin), size), BLOCK_BYTES);
	uint64_t ahead = MIN(MAX(MAX(needed, 2 * used), FIRST_CHARGE), size);

	held = MAX(MAX(held, used), MIN(ahead, held + spare));
	set_charge(file, HEAD_CHARGE + held);
	if (held < needed)
		refuse(file);
	return held == size ? UINT64_MAX : origin + held;
}

uint64_t log_file_published_ns(const struct log_file *file, uint64_t position)
{
	uint64_t chunk = chunk_of(file, position);

	if (chunk >= chunk_of(file, file->end.position))
		return NEVER;
	return file->filled_ns[chunk % COUNT_OF(file->filled_ns)];
}

struct log_point log_file_find(const struct log_file *file, enum log_place place)
{
	struct log_point point;

	if (place == LOG_END || log_find(&file->log, place, &point) < 0 ||
	    point.position > file->end.position)
		return file->end;
	return point;
}

int log_file_open_read_only(const struct log_file *file)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file->fd);

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}
