#include "daemon/feeds/replica.h"

#include "daemon/base/log.h"
#include "daemon/feeds/wire.h"
#include "shm/clock.h"
#include "shm/copy.h"

#include <errno.h>

enum { STAGE_BYTES = 64 << 10 };
/* After a refusal, and between cuts, each of which costs the other node a new log. */
#define PAUSE_NS MSEC(10)

struct replica {
	struct feed_table *table;
	struct feed *feed; /* NULL, as is the record, once it only waits for its stream to close */
	struct replica_record *record;
	struct out_stream *stream;
	bool is_accepted, is_closing, is_abandoned;
	uint64_t fed, review_at, paused_until_ns;
	struct log_point checkpoint; /* an end that was sent, and has yet to be confirmed */
	uint64_t reached;	     /* the sequence number at the last confirmed checkpoint */

	unsigned members;
	uint64_t last_log;

	/* A checked copy of bytes that the publisher may overwrite at any moment. */
	uint8_t *stage;
	uint64_t staged_from, staged_to;
	TAILQ_ENTRY(replica) in_list;
};

static enum replica_state state_of(const struct replica *replica)
{
	return load_relaxed(&replica->record->state);
}

static uint64_t confirmed_of(const struct replica *replica)
{
	return load_relaxed(&replica->record->confirmed);
}

/* The log that it is sending, or will send next. */
static struct log_file *next_log(const struct replica *replica)
{
	const struct replica_record *record = replica->record;

	return feed_log_from(replica->feed,
			     state_of(replica) == REPLICA_IDLE ? record->done + 1 : record->log_id);
}

static struct log_file *log_being_sent(const struct replica *replica)
{
	struct log_file *file = state_of(replica) == REPLICA_SENDING ? next_log(replica) : NULL;

	return file && log_file_id(file) == replica->record->log_id ? file : NULL;
}

struct replica *replicas_next(const struct feed *feed, const struct replica *replica)
{
	return replica ? TAILQ_NEXT(replica, in_list) : TAILQ_FIRST(&feed->replicas);
}

struct replica *replica_find(const struct feed *feed, uint64_t mirror)
{
	struct replica *replica;

	TAILQ_FOREACH(replica, &feed->replicas, in_list)
		if (replica->record->mirror == mirror)
			break;
	return replica;
}

struct replica *replica_adopt(struct feed *feed, struct replica_record *record)
{
	struct replica *replica = malloc(sizeof(*replica));

	if (!replica)
		return NULL;
	*replica = (struct replica){ feed->table,
				     feed,
				     record,
				     .review_at = UINT64_MAX,
				     .reached = record->start.sequence,
				     .last_log = UINT64_MAX };
	TAILQ_INSERT_TAIL(&feed->replicas, replica, in_list);
	return replica;
}

static void begin(struct replica *replica, const struct log_file *file, struct log_point start)
{
	struct replica_record *record = replica->record;

	record->log_id = log_file_id(file);
	record->flow_id = ledger_next_id(replica->table->runtime->ledger);
	record->start = start;
	store_relaxed(&record->confirmed, start.position);
	store_release(&record->state, REPLICA_SENDING);
}

struct replica *replica_open(struct feed *feed, const struct ip *to, uint64_t mirror,
			     struct log_point start)
{
	struct ledger *ledger = feed->table->runtime->ledger;
	struct replica_record *record = ledger_add(ledger, TABLE_REPLICAS);

	if (!record)
		return NULL;
	*record = (struct replica_record){
		.name = feed->name, .to = *to, .mirror = mirror, .start = start
	};

	struct replica *replica = replica_adopt(feed, record);
	if (replica)
		begin(replica, feed_open_log(feed), start);
	else
		ledger_remove(ledger, record);
	return replica;
}

static void replica_free(struct replica *replica)
{
	free(replica->stage);
	free(replica);
}

void replicas_forget(struct feed *feed)
{
	for (struct replica *at = TAILQ_FIRST(&feed->replicas), *next; at; at = next) {
		next = TAILQ_NEXT(at, in_list);
		replica_free(at);
	}
}

void replicas_forget_closing(struct feed_table *table)
{
	for (struct replica *at = TAILQ_FIRST(&table->closing_replicas), *next; at; at = next) {
		next = TAILQ_NEXT(at, in_list);
		replica_free(at);
	}
}

static void close_stream(struct replica *replica, enum stream_ending ending)
{
	if (replica->stream && !replica->is_closing)
		out_stream_close(replica->stream, ending);
	replica->is_closing = true;
}

static void retire(struct replica *replica)
{
	TAILQ_REMOVE(&replica->feed->replicas, replica, in_list);
	ledger_remove(replica->table->runtime->ledger, replica->record);
	if (!replica->stream) {
		replica_free(replica);
		return;
	}
	close_stream(replica, ENDING_RETIRED);
	replica->feed = NULL;
	replica->record = NULL;
	TAILQ_INSERT_TAIL(&replica->table->closing_replicas, replica, in_list);
}

static void cut(struct replica *replica, const char *why)
{
	log_debug("feed %u/%u: %s lost its place: %s", replica->feed->name.port,
		  replica->feed->name.topic, ip_format(&replica->record->to).text, why);
	store_release(&replica->record->state, REPLICA_CUT);
	close_stream(replica, ENDING_ABORTED);
	replica->table->counters.feed_nodes_cut++;
	feed_mark(replica->feed, WORK_MEMBERS);
}

static bool has_sent_all(const struct replica *replica, const struct log_file *file)
{
	return !log_file_is_open(file) && confirmed_of(replica) == file->end.position;
}

static void send_more(struct replica *replica)
{
	const struct log_file *file = log_being_sent(replica);

	if (state_of(replica) != REPLICA_SENDING || (replica->stream && replica->is_closing))
		return;
	if (!file || log_file_has_lost(file, confirmed_of(replica))) {
		cut(replica, "overtaken");
		return;
	}
	if (!replica->stream || !replica->is_accepted)
		return;
	if (has_sent_all(replica, file)) {
		close_stream(replica, file->record->ending ? ENDING_DIED : ENDING_CLOSED);
	} else if (file->end.position > replica->fed) {
		replica->fed = file->end.position;
		out_stream_extend(replica->stream, replica->fed);
	}
	if (replica->checkpoint.position <= confirmed_of(replica)) {
		replica->reached = replica->checkpoint.sequence;
		replica->checkpoint = file->end;
	}
}

static void open_stream(struct replica *replica, const struct log_file *file)
{
	const struct replica_record *record = replica->record;
	const struct log_record *log = file->record;
	struct stream_offer offer = {
		.flow_id = record->flow_id,
		.from_incarnation = log->at.incarnation,
		.to_incarnation = record->mirror,
		.from_port = log->name.port,
		.topic = log->name.topic,
		.terms = { [DATA_GENERATION] = log->generation,
			   [DATA_START_POSITION] = record->start.position,
			   [DATA_START_SEQUENCE] = record->start.sequence,
			   [DATA_LOG_BYTES] = log->size,
			   [DATA_MAX_LAG_MS] = (uint32_t)log->max_lag_ms },
		.sender.uid = log->payer,
		.to = record->to,
		.position = confirmed_of(replica),
	};

	replica->stream = replica->table->mesh
				  ? out_stream_open(replica->table->mesh, &offer, replica)
				  : NULL;
	replica->is_accepted = replica->is_closing = false;
	replica->checkpoint = record->start;
	replica->fed = offer.position;
	replica->staged_to = 0;
	if (!replica->stream)
		feed_retry(replica->feed);
	else if (log_file_is_open(file))
		ENLIST(&replica->table->polled, replica->feed, in_polled);
}

static void review(struct replica *replica)
{
	uint64_t now_ns = replica->table->runtime->now_ns;

	send_more(replica);

	const struct log_file *file = next_log(replica);
	if (replica->stream || !file || log_file_id(file) > replica->last_log)
		return;
	if (now_ns < replica->paused_until_ns) {
		feed_review_after(replica->feed, replica->paused_until_ns - now_ns);
		return;
	}
	if (state_of(replica) != REPLICA_SENDING) {
		bool is_lost = log_file_has_lost(file, file->record->origin.position) ||
			       (state_of(replica) == REPLICA_CUT &&
				log_file_id(file) == replica->record->log_id);

		begin(replica, file,
		      is_lost ? log_file_find(file, LOG_NEWEST) : file->record->origin);
		replica->paused_until_ns = is_lost ? now_ns + PAUSE_NS : 0;
	}
	open_stream(replica, file);
}

uint64_t replicas_review(struct feed *feed)
{
	uint64_t needed = UINT64_MAX;

	for (struct replica *at = TAILQ_FIRST(&feed->replicas), *next; at; at = next) {
		next = TAILQ_NEXT(at, in_list);
		if (!at->members) {
			retire(at);
			continue;
		}
		review(at);
		if (next_log(at))
			needed = MIN(needed, log_file_id(next_log(at)));
		at->members = 0;
		at->last_log = UINT64_MAX;
	}
	return needed;
}

uint64_t replicas_send(struct feed *feed)
{
	uint64_t confirmed = UINT64_MAX;
	struct replica *replica;

	TAILQ_FOREACH(replica, &feed->replicas, in_list) {
		send_more(replica);
		if (feed_open_log(feed))
			confirmed = MIN(confirmed, replica_position(replica));
	}
	return confirmed;
}

void replica_note_member(struct replica *replica, uint64_t last_log)
{
	replica->members++;
	replica->last_log = MIN(replica->last_log, last_log);
}

bool replica_has_passed(const struct replica *replica, uint64_t id)
{
	const struct log_file *file = next_log(replica);

	return !file || log_file_id(file) > id;
}

bool replica_is_abandoned(const struct replica *replica)
{
	return replica->is_abandoned;
}

bool replica_is_cut(const struct replica *replica)
{
	return state_of(replica) == REPLICA_CUT;
}

uint64_t replica_lag(const struct replica *replica)
{
	const struct log_file *file = next_log(replica);
	uint64_t end = feed_sequence(replica->feed);

	if (!file || (log_being_sent(replica) && confirmed_of(replica) == file->end.position))
		return file ? end - file->end.sequence : 0;
	return end - MIN(end, replica->reached);
}

uint64_t replica_position(const struct replica *replica)
{
	const struct log_file *open = feed_open_log(replica->feed);

	if (replica_is_cut(replica) && replica->record->log_id == log_file_id(open))
		return UINT64_MAX;
	return log_being_sent(replica) == open ? confirmed_of(replica)
					       : open->record->origin.position;
}

void replica_await(struct replica *replica, uint64_t position)
{
	replica->review_at = position;
}

static void on_confirmed(void *flow, uint64_t position)
{
	struct replica *replica = flow;
	bool frees_room = position >= replica->review_at;

	if (replica->is_closing)
		return;
	store_release(&replica->record->confirmed, position);
	if (frees_room)
		replica->review_at = UINT64_MAX;
	feed_mark(replica->feed, frees_room ? WORK_ROOM : WORK_DELIVERY);
}

static void on_accepted(void *flow, const struct stream_accept *accept)
{
	struct replica *replica = flow;
	const struct log_file *file = log_being_sent(replica);

	if (!file || accept->position < confirmed_of(replica) ||
	    accept->position > file->end.position) {
		cut(replica, "it accepted at another position");
		return;
	}
	replica->is_accepted = true;
	replica->is_abandoned = false;
	replica->fed = MAX(replica->fed, accept->position);
	on_confirmed(replica, accept->position);
}

static struct span stage(struct replica *replica, const struct log_file *file, uint64_t position)
{
	if (position < replica->staged_from || position >= replica->staged_to) {
		uint64_t len = MIN(replica->fed - position, STAGE_BYTES);

		replica->stage = replica->stage ?: malloc(STAGE_BYTES);
		if (!replica->stage)
			return (struct span){ 0 };
		copy_message(replica->stage, log_address(&file->log, position), len);
		if (log_file_has_lost(file, position))
			return (struct span){ 0 };
		replica->staged_from = position;
		replica->staged_to = position + len;
	}
	return (struct span){ replica->stage + (position - replica->staged_from),
			      replica->staged_to - position };
}

static struct span on_bytes(void *flow, uint64_t position)
{
	struct replica *replica = flow;
	const struct log_file *file = log_being_sent(replica);
	struct span span = { 0 };

	if (file && position >= file->safe_from)
		span = (struct span){ log_address(&file->log, position),
				      MIN(replica->fed - position, file->log.size) };
	else if (file)
		span = stage(replica, file, position);
	if (!span.len)
		cut(replica, "overtaken");
	return span;
}

static struct stream_need on_need(void *flow, uint64_t credit)
{
	return (struct stream_need){ .backlog_end = ((struct replica *)flow)->fed };
}

static void on_ended(void *flow, const struct stream_verdict *verdict)
{
	struct replica *replica = flow;
	const struct log_file *file = log_being_sent(replica);
	bool has_begun = confirmed_of(replica) != replica->record->start.position;

	replica->is_abandoned = verdict->error == ECONNREFUSED;
	replica->paused_until_ns = clock_now_ns() + PAUSE_NS;
	close_stream(replica, ENDING_ABORTED);
	/* Its close may have arrived just before the last daemon died. */
	if (file && has_sent_all(replica, file) && (has_begun || verdict->error == ECONNRESET))
		return;
	replica->is_accepted = false;
	if (file && !has_begun)
		begin(replica, file, replica->record->start);
	else
		cut(replica, strerror(verdict->error));
}

static void on_closed(void *flow)
{
	struct replica *replica = flow;

	replica->stream = NULL;
	if (!replica->feed) {
		TAILQ_REMOVE(&replica->table->closing_replicas, replica, in_list);
		replica_free(replica);
		return;
	}

	const struct log_file *file = log_being_sent(replica);
	if (file && has_sent_all(replica, file)) {
		replica->record->done = log_file_id(file);
		store_release(&replica->record->state, REPLICA_IDLE);
	}
	feed_mark(replica->feed, WORK_MEMBERS);
}

void replicas_fill_host(struct stream_host *host)
{
	host->out_accepted = on_accepted;
	host->out_bytes = on_bytes;
	host->out_need = on_need;
	host->out_confirmed = on_confirmed;
	host->out_ended = on_ended;
	host->out_closed = on_closed;
}
