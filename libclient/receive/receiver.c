#include "libclient/receive/receiver.h"

#include "libclient/base/addr.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

/* A source may give this many messages in a row. A large one counts as several. */
enum { TURN_MESSAGES = 64, BYTES_PER_TURN_MESSAGE = 4096 };
enum { BACKOFF_BYTES = 2048, BACKOFF_PAUSE_NS = 16000 };

struct pause {
	struct xport_addr from; /* with no user */
	struct source *sources; /* ready, but for this */
	UT_hash_handle hh;
};

void receiver_init(struct receiver *receiver, bool may_back_off)
{
	*receiver = (struct receiver){ .may_back_off = may_back_off };
}

static struct pause *find_pause(const struct receiver *receiver, struct xport_addr from)
{
	struct pause *pause;

	addr_set_user_tag(&from, 0);
	HASH_FIND(hh, receiver->pauses, &from, sizeof(from), pause);
	return pause;
}

static struct pause *pause_covering(const struct receiver *receiver, const struct xport_addr *from)
{
	if (likely(!receiver->pauses))
		return NULL;

	struct xport_addr any_holder = *from;
	any_holder.incarnation = 0;
	return find_pause(receiver, *from) ?: find_pause(receiver, any_holder);
}

bool receiver_has_paused(const struct receiver *receiver, const struct xport_addr *from)
{
	return pause_covering(receiver, from);
}

static void leave_ring(struct receiver *receiver, struct source *source)
{
	if (receiver->current == source && !receiver->viewed)
		receiver->turn = TURN_MESSAGES;
	CDL_DELETE(receiver->current, source);
	receiver->ready_count--;
}

/* A paused source leaves the ring when its turn comes, so the quick path never meets one. */
static void skip_paused(struct receiver *receiver)
{
	struct source *source;

	while ((source = receiver->current) &&
	       (source->pause = pause_covering(receiver, &source->from))) {
		leave_ring(receiver, source);
		CDL_APPEND(source->pause->sources, source);
	}
}

void receiver_make_ready(struct receiver *receiver, struct source *source)
{
	if (source->next)
		return;
	CDL_APPEND(receiver->current, source);
	receiver->ready_count++;
	skip_paused(receiver);
}

void receiver_make_unready(struct receiver *receiver, struct source *source)
{
	if (!source->next)
		return;
	if (source->pause)
		CDL_DELETE(source->pause->sources, source);
	else
		leave_ring(receiver, source);
	source->next = NULL;
	source->pause = NULL;
	skip_paused(receiver);
}

int receiver_pause(struct receiver *receiver, const struct xport_addr *from)
{
	if (find_pause(receiver, *from))
		return 0;

	struct pause *pause = calloc(1, sizeof(*pause));
	if (!pause)
		return -ENOMEM;
	pause->from = *from;
	addr_set_user_tag(&pause->from, 0);
	HASH_ADD(hh, receiver->pauses, from, sizeof(pause->from), pause);
	if (!pause->hh.tbl) {
		free(pause);
		return -ENOMEM;
	}
	skip_paused(receiver);
	return 0;
}

bool receiver_resume(struct receiver *receiver, const struct xport_addr *from)
{
	struct pause *pause = find_pause(receiver, *from);
	bool any_ready = pause && pause->sources;
	struct source *source;

	if (!pause)
		return false;
	HASH_DEL(receiver->pauses, pause);
	while ((source = pause->sources)) {
		receiver_make_unready(receiver, source);
		receiver_make_ready(receiver, source);
	}
	free(pause);
	return any_ready;
}

void receiver_close(struct receiver *receiver)
{
	while (receiver->pauses)
		receiver_resume(receiver, &receiver->pauses->from);
}

static void next_turn(struct receiver *receiver)
{
	struct source *source = receiver->current;

	if (receiver->turn < TURN_MESSAGES)
		source->ops->end_turn(source, TURN_MESSAGES - receiver->turn);
	receiver->current = source->next;
	receiver->turn = TURN_MESSAGES;
	skip_paused(receiver);
}

int receiver_peek(struct receiver *receiver, struct record *record)
{
	unsigned found_empty = 0; /* of those that are still ready */

	if (receiver->current && !receiver->turn)
		next_turn(receiver);
	while (receiver->current && found_empty < receiver->ready_count) {
		struct source *source = receiver->current;
		int r = source->ops->peek(source, record);

		if (r != -EAGAIN)
			return r;
		if (receiver->current == source) {
			found_empty++;
			next_turn(receiver);
		} else {
			found_empty = 0;
		}
	}
	return -EAGAIN;
}

static void consume(struct receiver *receiver, struct source *source, const struct record *record)
{
	source->ops->consume(source, record);
	receiver->turn -= MIN(receiver->turn, 1 + record->len / BYTES_PER_TURN_MESSAGE);
}

ssize_t receiver_take(struct receiver *receiver, const struct record *record, void *buf, size_t cap)
{
	struct source *source = receiver->current;
	int r = record->len <= cap ? source->ops->copy(source, record, 0, buf, record->len)
				   : -EMSGSIZE;

	if (r < 0)
		return r;
	consume(receiver, source, record);
	return record->len;
}

ssize_t receiver_scatter(struct receiver *receiver, const struct record *record,
			 const struct iovec *parts)
{
	struct source *source = receiver->current;

	for (size_t at = 0, len; parts && at < record->len; at += len, parts++) {
		len = MIN(parts->iov_len, record->len - at);

		int r = source->ops->copy(source, record, at, parts->iov_base, len);
		if (r < 0)
			return r;
	}
	consume(receiver, source, record);
	return record->len;
}

int receiver_begin_view(struct receiver *receiver, const struct record *record, const void **buf)
{
	struct source *source = receiver->current;

	*buf = record->payload;
	if (!record->payload && record->len) {
		void *assembled = malloc(record->len);
		int r = assembled ? source->ops->copy(source, record, 0, assembled, record->len)
				  : -ENOMEM;
		if (r < 0) {
			free(assembled);
			return r;
		}
		*buf = receiver->assembled = assembled;
	}
	receiver->viewed = source;
	receiver->viewed_len = record->len;
	receiver->turn_after_view = receiver->turn;
	receiver->turn = 0; /* so that a receive finds the conflict */
	return 0;
}

int receiver_end_view(struct receiver *receiver)
{
	if (!receiver->viewed)
		return -EINVAL;
	receiver->turn = receiver->turn_after_view;
	consume(receiver, receiver->viewed, &(struct record){ .len = receiver->viewed_len });
	if (receiver->assembled)
		free(receiver->assembled);
	receiver->assembled = NULL;
	receiver->viewed = NULL;
	return 0;
}

/* A reader on the heels of a fast writer pulls each line away while it is being filled, which slows
 * both several times over. So one that only reads, and has caught up with such a stream, lets the
 * writer get ahead. Requests and replies, or a stream with gaps, never wait here. */
void receiver_let_writer_get_ahead(struct receiver *receiver, uint64_t sent)
{
	struct backoff *backoff = &receiver->backoff;
	uint64_t position = receiver->current->reader.position;

	if (sent != backoff->sent || position < backoff->position) {
		*backoff = (struct backoff){ .sent = sent, .position = position };
		return;
	}
	if (position - backoff->position < BACKOFF_BYTES || !receiver->may_back_off)
		return;

	uint64_t now_ns = clock_now_ns();
	bool is_fast = is_fast_stream(position - backoff->position, now_ns - backoff->since_ns);

	*backoff = (struct backoff){ sent, position, now_ns };
	while (is_fast && clock_now_ns() - now_ns < BACKOFF_PAUSE_NS)
		cpu_relax();
}

bool receiver_observe(struct receiver *receiver, uint32_t cpu, struct wait_hints *hints)
{
	const struct source *source = receiver->current;

	hints->takes_turns |= receiver->ready_count > 1;
	if (!source || !source->reader.polls_headers)
		return false;
	store_if_changed(&source->reader.queue->reader_cpu, cpu);
	hints->wants_coalescing = load_relaxed(&source->reader.queue->writer_wants_coalescing);
	for (unsigned i = receiver->ready_count; i && !hints->partner_on_core; i--) {
		hints->partner_on_core = source->reader.polls_headers &&
					 load_relaxed(&source->reader.queue->writer_cpu) == cpu;
		source = source->next;
	}
	return true;
}

unsigned receiver_count_senders(const struct receiver *receiver)
{
	const struct source *source = receiver->current;
	unsigned senders = 0;

	if (receiver->ready_count <= 1)
		return 0;
	for (unsigned i = 0; i < receiver->ready_count; i++, source = source->next)
		senders += reader_header(&source->reader) != 0;
	return MAX(senders, 1);
}
