#include "daemon/feeds/feed.h"

#include "shm/clock.h"

#define RETRY_MIN_NS MSEC(2)
#define RETRY_MAX_NS MSEC(250)
#define PROGRESS_EVERY_NS MSEC(100)
enum { NAME_KEY_LEN = offsetof(struct feed_name, mirror) };
/* A stopped subscriber keeps this many ended logs, with this many times one's size in memory. */
enum { ENDED_LOGS_MAX = 64, ENDED_SIZES_MAX = 4 };
enum { WAKES_PER_TURN = 128 };

void feed_table_init(struct feed_table *table, const struct runtime *runtime)
{
	*table = (struct feed_table){ .runtime = runtime };
	TAILQ_INIT(&table->due);
	TAILQ_INIT(&table->polled);
	TAILQ_INIT(&table->closing_leases);
	TAILQ_INIT(&table->closing_replicas);
}

static struct feed *feed_find(const struct feed_table *table, const struct feed_name *name)
{
	struct feed *feed;

	HASH_FIND(hh_name, table->by_name, name, NAME_KEY_LEN, feed);
	return feed;
}

struct feed *feed_find_mirror(const struct feed_table *table, uint64_t mirror)
{
	struct feed *feed;

	HASH_FIND(hh_mirror, table->by_mirror, &mirror, sizeof(mirror), feed);
	return feed;
}

void feed_mark(struct feed *feed, unsigned work)
{
	feed->work |= work;
	ENLIST(&feed->table->due, feed, in_due);
}

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
	struct feed *feed = argument;

	feed->timer_ns = NEVER;
	feed_mark(feed, WORK_TIMER | WORK_MEMBERS);
}

static struct feed *feed_new(struct feed_table *table, const struct feed_name *name)
{
	struct feed *feed = malloc(sizeof(*feed));

	if (!feed)
		return NULL;
	*feed = (struct feed){ .table = table, .name = *name, .timer_ns = NEVER };
	table->counters.feeds++;
	TAILQ_INIT(&feed->logs);
	TAILQ_INIT(&feed->subscribers);
	TAILQ_INIT(&feed->remotes);
	TAILQ_INIT(&feed->replicas);
	TAILQ_INIT(&feed->sleepers);
	evtimer_assign(&feed->timer, table->runtime->events, on_timer, feed);
	HASH_ADD(hh_name, table->by_name, name, NAME_KEY_LEN, feed);
	if (name->mirror)
		HASH_ADD(hh_mirror, table->by_mirror, name.mirror, sizeof(name->mirror), feed);
	if (feed->hh_name.tbl && (!name->mirror || feed->hh_mirror.tbl))
		return feed;
	feed_free(feed, false);
	return NULL;
}

struct feed *feed_get(struct feed_table *table, const struct feed_name *name)
{
	struct feed *feed = feed_find(table, name) ?: feed_new(table, name);

	if (feed)
		feed_mark(feed, WORK_MEMBERS);
	return feed;
}

void feed_free(struct feed *feed, bool for_good)
{
	struct feed_table *table = feed->table;
	struct log_file *file;

	while ((file = TAILQ_FIRST(&feed->logs))) {
		TAILQ_REMOVE(&feed->logs, file, in_feed);
		(for_good ? log_file_remove : log_file_forget)(file);
	}
	DELIST(&table->due, feed, in_due);
	DELIST(&table->polled, feed, in_polled);
	if (table->cursor == feed)
		table->cursor = feed->hh_name.prev;
	if (feed->hh_name.tbl)
		HASH_DELETE(hh_name, table->by_name, feed);
	if (feed->hh_mirror.tbl)
		HASH_DELETE(hh_mirror, table->by_mirror, feed);
	evtimer_del(&feed->timer);
	table->counters.feeds--;
	free(feed);
}

void feed_review_after(struct feed *feed, uint64_t delay_ns)
{
	uint64_t at_ns = clock_now_ns() + delay_ns;

	if (at_ns >= feed->timer_ns)
		return;
	feed->timer_ns = at_ns;
	timer_start(&feed->timer, delay_ns);
}

void feed_retry(struct feed *feed)
{
	if (feed->timer_ns == NEVER)
		feed->retry_ns = MIN(2 * feed->retry_ns, RETRY_MAX_NS);
	feed->retry_ns = MAX(feed->retry_ns, RETRY_MIN_NS);
	feed_review_after(feed, feed->retry_ns);
}

void feed_note_progress(struct feed *feed)
{
	if (feed->has_progress || !feed_is_mirror(feed))
		return;
	feed->has_progress = true;
	feed_review_after(feed, PROGRESS_EVERY_NS);
}

void feed_add_log(struct feed *feed, struct log_file *file)
{
	struct log_file *before = feed_last_log(feed);

	while (before && log_file_id(before) > log_file_id(file))
		before = TAILQ_PREV(before, log_files, in_feed);
	if (before)
		TAILQ_INSERT_AFTER(&feed->logs, before, file, in_feed);
	else
		TAILQ_INSERT_HEAD(&feed->logs, file, in_feed);
	feed_mark(feed, WORK_MEMBERS);
}

void feed_end_log(struct feed *feed, uint32_t ending)
{
	struct log_file *file = feed_open_log(feed);
	struct slot_link *link;

	if (!file)
		return;
	log_file_end(file, ending);
	/* They are all told of the end. */
	while ((link = TAILQ_FIRST(&feed->sleepers)))
		DELIST(&feed->sleepers, link, in_sleepers);
	feed_mark(feed, WORK_MEMBERS);
}

void feed_drop_logs(struct feed *feed, uint64_t needed)
{
	struct log_file *last = feed_last_log(feed), *file, *before;
	uint64_t count = 0, bytes = 0, size = 0;

	if (!last)
		return;
	for (file = TAILQ_PREV(last, log_files, in_feed); file; file = before) {
		before = TAILQ_PREV(file, log_files, in_feed);
		bytes += file->charged;
		size = MAX(size, file->record->size + BLOCK_BYTES);
		if (log_file_id(file) < needed || log_file_is_released(file) ||
		    ++count > ENDED_LOGS_MAX || bytes > ENDED_SIZES_MAX * size) {
			TAILQ_REMOVE(&feed->logs, file, in_feed);
			log_file_remove(file);
		}
	}
	if (log_file_id(last) < needed && !log_file_is_open(last))
		log_file_release(last);
}

struct log_file *feed_log_from(const struct feed *feed, uint64_t id)
{
	struct log_file *found = NULL;

	for (struct log_file *file = feed_last_log(feed); file && log_file_id(file) >= id;
	     file = TAILQ_PREV(file, log_files, in_feed))
		found = log_file_is_released(file) ? found : file;
	return found;
}

void feed_park(struct feed *feed, struct slot_link *link, uint64_t position)
{
	const struct log_file *file = feed_open_log(feed);

	DELIST(&feed->sleepers, link, in_sleepers);
	link->parked_at = load_acquire(&file->log.head->tail);
	if (position < link->parked_at) {
		slot_link_post(link);
		return;
	}
	ENLIST(&feed->sleepers, link, in_sleepers);
	if (!feed_is_mirror(feed))
		ENLIST(&feed->table->polled, feed, in_polled);
}

void feed_wake_sleepers(struct feed *feed)
{
	const struct log_file *file = feed_open_log(feed);
	struct slot_link *link;

	for (int i = 0; (link = TAILQ_FIRST(&feed->sleepers)) && link->parked_at < file->tail;
	     i++) {
		if (i == WAKES_PER_TURN) {
			feed_mark(feed, WORK_DELIVERY);
			return;
		}
		DELIST(&feed->sleepers, link, in_sleepers);
		slot_link_post(link);
	}
}
