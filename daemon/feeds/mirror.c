#include "daemon/feeds/mirror.h"

#include "daemon/feeds/wire.h"
#include "shm/clock.h"
#include "shm/log_writer.h"

#include <errno.h>

/* It lasts as long as its stream, which is always the open log's. */
struct mirror {
	struct feed *feed;
	struct in_stream *stream;
	struct log_writer writer;
	uint64_t limit, credit, wanted, review_at;
};

void mirror_forget(struct feed *feed)
{
	free(feed->mirror);
	feed->mirror = NULL;
}

static void refuse_stream(struct feed *feed, int error)
{
	if (feed->mirror)
		in_stream_refuse(feed->mirror->stream, error);
	mirror_forget(feed);
}

void mirror_close(struct feed *feed)
{
	refuse_stream(feed, ECONNREFUSED);
}

void mirror_lose_source(struct feed *feed, int error)
{
	if (!feed->mirror)
		feed_end_log(feed, error);
}

static int connect_stream(struct feed *feed, struct in_stream *stream)
{
	const struct log_file *file = feed_open_log(feed);
	struct mirror *mirror = malloc(sizeof(*mirror));

	if (!mirror)
		return -ENOMEM;
	*mirror = (struct mirror){ feed, stream };
	if (log_writer_start(&mirror->writer, &file->log) < 0) {
		free(mirror);
		return -EPROTO;
	}
	if (feed->mirror)
		in_stream_drop(feed->mirror->stream);
	mirror_forget(feed);
	feed->mirror = mirror;
	mirror->credit = MAX(load_relaxed(&file->record->arrived), mirror->writer.end.position);

	struct stream_accept accept = { .incarnation = feed->name.mirror,
					.position = mirror->credit };
	in_stream_accept(stream, &accept, mirror);
	feed->connected_ns = clock_now_ns();
	feed_mark(feed, WORK_MEMBERS);
	return 0;
}

static int begin_log(struct feed *feed, uint64_t node_id, const struct stream_offer *offer,
		     uid_t payer)
{
	const uint64_t *terms = offer->terms;
	struct log_record wanted = {
		.payer = payer,
		.size = (uint32_t)terms[DATA_LOG_BYTES],
		.max_lag_ms = (int32_t)terms[DATA_MAX_LAG_MS],
		.name = feed->name,
		.generation = terms[DATA_GENERATION],
		.origin = { terms[DATA_START_POSITION], terms[DATA_START_SEQUENCE] },
		.source = { node_id, offer->flow_id },
	};
	const struct log_file *open = feed_open_log(feed);
	struct log_file *file;

	if (!log_size_is_valid(terms[DATA_LOG_BYTES]) || wanted.origin.position % 8 ||
	    wanted.origin.position > LOG_POSITION_MAX / 2)
		return -EPROTO;
	if (offer->position != wanted.origin.position)
		return -ECONNRESET;
	refuse_stream(feed, ECONNRESET);
	if (open)
		feed_end_log(feed, open->record->generation == wanted.generation ? FEED_GOES_ON
										 : ECONNRESET);

	int r = log_file_create(&file, feed->table->runtime, &wanted);
	if (!r)
		feed_add_log(feed, file);
	return r;
}

int mirror_take_offer(struct feed *feed, struct in_stream *stream, uint64_t node_id,
		      const struct stream_offer *offer, uid_t payer)
{
	const struct log_file *last = feed_last_log(feed);
	struct flow_key source = last ? last->record->source : (struct flow_key){ 0 };
	int r = 0;

	if (!last || source.node_id != node_id || source.flow_id < offer->flow_id)
		r = begin_log(feed, node_id, offer, payer);
	else if (source.flow_id != offer->flow_id || !log_file_is_open(last))
		r = -ECONNRESET;
	if (!r)
		r = connect_stream(feed, stream);
	if (r < 0)
		in_stream_refuse(stream, r == -EAGAIN || r == -ENFILE ? ENOBUFS : -r);
	return r;
}

/* Bytes may come out of order, and must not push out the newest whole record. */
static void grant(struct mirror *mirror)
{
	const struct log_writer *writer = &mirror->writer;
	uint64_t credit = MIN(mirror->limit, writer->end.position + writer->log.size / 2);

	if (credit <= mirror->credit)
		return;
	mirror->credit = credit;
	in_stream_grant(mirror->stream, credit);
}

void mirror_set_room(struct feed *feed, const struct retention *retention)
{
	struct mirror *mirror = feed->mirror;
	uint64_t paid_for = log_file_grow(feed_open_log(feed), mirror->wanted);

	if (paid_for <= mirror->credit && paid_for < mirror->wanted)
		feed_retry(feed);
	mirror->limit = MIN(retention_limit(retention), paid_for);
	mirror->review_at = retention_review_at(retention);
	grant(mirror);
}

static struct span on_room(void *flow, uint64_t position)
{
	struct mirror *mirror = flow;
	struct log_writer *writer = &mirror->writer;
	uint64_t size = round_up_to(position + 1, 8) - writer->end.position;

	if (log_writer_clear(writer, size, round_up_to(mirror->credit, 8)) < 0)
		return (struct span){ 0 };
	return (struct span){ log_address(&writer->log, position), writer->cleared - position };
}

static void on_arrived(void *flow, uint64_t position)
{
	struct mirror *mirror = flow;
	struct feed *feed = mirror->feed;
	struct log_file *file = feed_open_log(feed);

	if (log_writer_take_in(&mirror->writer, position) < 0) {
		refuse_stream(feed, EPROTO);
		feed_end_log(feed, EPROTO);
		return;
	}
	store_release(&file->record->arrived, position);
	log_file_refresh(file);
	feed_wake_sleepers(feed);
	feed_note_progress(feed);
	if (position >= MIN(mirror->review_at, mirror->limit))
		feed_mark(feed, WORK_ROOM);
	grant(mirror);
}

static void on_needed(void *flow, const struct stream_need *need)
{
	struct mirror *mirror = flow;

	mirror->wanted = need->backlog_end;
	if (mirror->credit >= mirror->limit)
		feed_mark(mirror->feed, WORK_ROOM);
}

static void on_closed(void *flow, enum stream_ending ending)
{
	struct feed *feed = ((struct mirror *)flow)->feed;

	mirror_forget(feed);
	if (ending == ENDING_CLOSED || ending == ENDING_DIED)
		feed_end_log(feed, ending == ENDING_DIED ? ECONNRESET : 0);
	else
		feed_end_log(feed, FEED_GOES_ON);
}

static void on_lost(void *flow, int error)
{
	struct feed *feed = ((struct mirror *)flow)->feed;

	mirror_forget(feed);
	if (error)
		feed_end_log(feed, error);
}

void mirrors_fill_host(struct stream_host *host)
{
	host->in_room = on_room;
	host->in_arrived = on_arrived;
	host->in_needed = on_needed;
	host->in_closed = on_closed;
	host->in_lost = on_lost;
}
