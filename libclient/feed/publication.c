#include "libclient/feed/publication.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { LOG_BYTES_DEFAULT = 4 << 20 };
/* A publisher never waits for its daemon, so it has to look now and then whether that has lost its
 * state. A slow one looks at every send, and a fast one at every so many. */
enum { QUICK_SENDS = 128, FAST_NS = 1000000 };
enum { PREWRITE_BYTES = 16 << 10, PREWRITE_RECORD_MAX = 256 };

static bool has_log(const struct publication *publication)
{
	return publication->writer.log.head && feed_member_has_slot(&publication->member) &&
	       load_relaxed(&publication->member.slot->mapped);
}

static uint32_t log_bytes_for(size_t wanted)
{
	uint32_t size = wanted ? LOG_BYTES_MIN : LOG_BYTES_DEFAULT;

	while (size < wanted)
		size *= 2;
	return size;
}

int publications_add(struct publications *all, uint16_t topic,
		     const struct xport_feed_options *options, struct xport_addr *feed)
{
	if (!topic || options->log_bytes > LOG_BYTES_MAX || options->max_lag_ms < -1)
		return -EINVAL;
	if (slot_table_get(&all->by_topic, topic))
		return -EADDRINUSE;

	struct publication *publication = calloc(1, sizeof(*publication));
	if (!publication || slot_table_put(&all->by_topic, topic, publication) < 0) {
		free(publication);
		return -ENOMEM;
	}

	struct feed_request request = { .port = all->slots->connection->self.port,
					.topic = topic,
					.log_bytes = log_bytes_for(options->log_bytes),
					.max_lag_ms = options->max_lag_ms };
	feed_member_init(&publication->member, all->slots, &request);
	LIST_INSERT_HEAD(&all->all, publication, in_all);
	*feed = (struct xport_addr){ .port = request.port, .reserved = { topic } };
	if (all->slots->connection->attachment)
		publication->error = feed_member_open(&publication->member);
	return 0;
}

struct publication *publications_find(const struct publications *all, const struct xport_addr *feed)
{
	struct publication *publication = slot_table_get(&all->by_topic, addr_topic(feed));

	if (!publication || feed->port != publication->member.request.port)
		return NULL;
	if (addr_is_local(feed))
		return publication;

	struct xport_addr localized = connection_localize(all->slots->connection, feed);
	return addr_is_local(&localized) ? publication : NULL;
}

static uint64_t count_sent(const struct publication *publication)
{
	const struct log_writer *writer = &publication->writer;

	return publication->sent_before + (writer->end.sequence - writer->log.origin.sequence);
}

static void drop_log(struct publication *publication)
{
	publication->sent_before = count_sent(publication);
	log_unmap(&publication->writer.log);
	publication->writer = (struct log_writer){ 0 };
	publication->flush_position = 0;
}

int publications_remove(struct publications *all, struct publication *publication)
{
	if (all->reserved == publication)
		return -EBUSY;
	feed_member_close(&publication->member);
	drop_log(publication);
	all->by_topic.entries[publication->member.request.topic] = NULL;
	LIST_REMOVE(publication, in_all);
	free(publication->list);
	free(publication);
	return 0;
}

void publications_close(struct publications *all)
{
	all->reserved = NULL;
	for (struct publication *at = LIST_FIRST(&all->all), *next; at; at = next) {
		next = LIST_NEXT(at, in_all);
		publications_remove(all, at);
	}
	slot_table_clear(&all->by_topic);
}

static bool is_confirmed(const struct publication *publication, uint64_t position)
{
	return !position || load_acquire(&publication->member.slot->confirmed) >= position;
}

void publications_lose(struct publications *all)
{
	struct publication *publication;

	LIST_FOREACH(publication, &all->all, in_all) {
		publication->has_lost_messages |=
			has_log(publication) &&
			!is_confirmed(publication, publication->writer.end.position);
		publication->quick_sends = 0;
		publication->flush_position = 0;
		feed_member_close(&publication->member);
		/* Room that is lent stays mapped until it is given back. */
		if (all->reserved != publication)
			drop_log(publication);
	}
}

static void reopen(struct publications *all, struct publication *publication)
{
	if (all->reserved != publication && all->slots->connection->attachment &&
	    !feed_member_has_slot(&publication->member))
		publication->error = feed_member_open(&publication->member);
}

void publications_reopen(struct publications *all)
{
	struct publication *publication;

	LIST_FOREACH(publication, &all->all, in_all)
		reopen(all, publication);
}

void publication_take_event(struct publication *publication)
{
	if (load_acquire(&publication->member.slot->error))
		publication->quick_sends = 0;
	feed_slots_announce(publication->member.all);
}

void publication_take_log(struct publication *publication, const Control__LogOffer *offer, int fd)
{
	struct log_point origin = { offer->origin_position, offer->origin_sequence };
	struct log log;

	if (has_log(publication) || publication->error)
		return;
	publication->error = fd < 0 ? -EMFILE : log_map(&log, fd, offer->size, origin, true);
	if (!publication->error)
		publication->error = log_writer_start(&publication->writer, &log);
	publication->told = WAKEUP_UNSEEN;
	publication->reported_at = publication->refused_limit = 0;
	store_release(&publication->member.slot->mapped, offer->id);
	feed_slots_announce(publication->member.all);
}

int publication_status(const struct publication *publication)
{
	int error = publication->error ?: -(int)load_acquire(&publication->member.slot->error);

	return error ?: has_log(publication) ? 0 : -EAGAIN;
}

/* The daemon hears of it once for each limit, or each time while only the quota is in the way. */
static int refuse(struct publication *publication, uint64_t wanted, uint64_t limit)
{
	struct feed_slot *slot = publication->member.slot;
	bool is_starved = load_relaxed(&slot->starved);

	if (is_starved || limit != publication->refused_limit ||
	    wanted != load_relaxed(&slot->position)) {
		publication->refused_limit = limit;
		store_relaxed(&slot->position, wanted);
		feed_member_report(&publication->member);
	}
	return is_starved ? -EDQUOT : -EAGAIN;
}

/* Small records keep few stores in flight, so each would wait in turn for a line that the readers
 * hold. Zeros fetch many at once. They delay one message by microseconds, so only a stream gets
 * them. */
static void prewrite(struct publication *publication, uint64_t size)
{
	struct log_writer *writer = &publication->writer;
	uint64_t now_ns = clock_now_ns();

	if (size <= PREWRITE_RECORD_MAX &&
	    is_fast_stream(writer->end.position - publication->cleared_at,
			   now_ns - publication->cleared_ns))
		log_writer_prewrite(writer, PREWRITE_BYTES);
	publication->cleared_ns = now_ns;
	publication->cleared_at = writer->end.position;
}

static int clear(struct publication *publication, uint64_t size)
{
	const struct feed_slot *slot = publication->member.slot;
	uint64_t wanted = publication->writer.end.position + size;

	if (size <= publication->writer.room)
		return 0;
	/* Pairs with the daemon's fence on lowering it: it sees our last message, or we the limit.
	 */
	fence_full();

	uint64_t limit = load_acquire(&slot->limit), report_at = load_relaxed(&slot->report_at);
	int r = log_writer_clear(&publication->writer, size, limit);

	if (r == -EAGAIN)
		return refuse(publication, wanted, limit);
	if (!r)
		prewrite(publication, size);
	if (publication->writer.end.position >= report_at &&
	    report_at != publication->reported_at) {
		publication->reported_at = report_at;
		feed_member_report(&publication->member);
	}
	return r;
}

int publications_make_room(struct publications *all, const struct xport_addr *to, size_t len,
			   struct publication **found)
{
	struct publication *publication = publications_find(all, to);

	if (!publication)
		return -ENOTCONN;
	if (len > log_message_max(publication->member.request.log_bytes))
		return -EMSGSIZE;
	if (all->reserved == publication)
		return -EBUSY;
	*found = publication;
	return publication_status(publication) ?: clear(publication, record_size(len));
}

void publication_note_send(struct publication *publication, const struct xport_addr *to,
			   uint64_t now_ns)
{
	publication->name = *to;
	publication->quick_sends = now_ns - publication->checked_ns < FAST_NS ? QUICK_SENDS : 0;
	publication->checked_ns = now_ns;
}

void publications_reserve(struct publications *all, struct publication *publication, size_t len)
{
	all->reserved = publication;
	all->reserved_len = len;
	publication->lent_sends = publication->quick_sends;
	publication->quick_sends = 0; /* so that a send finds the conflict */
}

int publications_end_reservation(struct publications *all, const size_t *len)
{
	struct publication *publication = all->reserved;

	if (len && *len > all->reserved_len)
		return -EMSGSIZE;
	all->reserved = NULL;
	if (!has_log(publication)) {
		drop_log(publication);
		reopen(all, publication);
		return len ? -ECONNRESET : 0;
	}
	publication->quick_sends = publication->lent_sends;
	if (len)
		publication_publish(publication, *len);
	return 0;
}

static struct publication *first_of(const struct publications *all, const struct xport_addr *to)
{
	return to ? publications_find(all, to) : LIST_FIRST(&all->all);
}

void publications_begin_flush(struct publications *all, const struct xport_addr *to)
{
	for (struct publication *at = first_of(all, to); at; at = to ? NULL : LIST_NEXT(at, in_all))
		at->flush_position = has_log(at) ? at->writer.end.position : 0;
}

int publications_flushed(struct publications *all, const struct xport_addr *to)
{
	struct publication *failed = NULL;

	if (to && !first_of(all, to))
		return -ENOTCONN;
	for (struct publication *at = first_of(all, to); at;
	     at = to ? NULL : LIST_NEXT(at, in_all)) {
		int status = publication_status(at);

		if (at->has_lost_messages || (status < 0 && status != -EAGAIN))
			failed = at;
		else if (!is_confirmed(at, at->flush_position))
			return -EAGAIN;
	}
	return !failed ? 0 : failed->has_lost_messages ? -ECONNRESET : publication_status(failed);
}

int publications_reset(struct publications *all, const struct xport_addr *feed)
{
	struct publication *publication = publications_find(all, feed);

	if (publication)
		publication->has_lost_messages = false;
	return publication ? 0 : -ENOTCONN;
}

struct xport_flow_state publication_state(struct publication *publication)
{
	uint64_t position = has_log(publication) ? publication->writer.end.position : 0;
	uint64_t confirmed = load_acquire(&publication->member.slot->confirmed);
	int status = publication_status(publication);

	if (confirmed >= position && !publication->has_lost_messages)
		publication->confirmed = count_sent(publication);
	return (struct xport_flow_state){ .sent = count_sent(publication),
					  .confirmed = publication->confirmed,
					  .queued_bytes = position - MIN(confirmed, position),
					  .error = status == -EAGAIN ? 0 : status };
}

void publication_take_list(struct publication *publication, const Control__SubscriberList *list,
			   int fd)
{
	size_t len = list->count * sizeof(*publication->list);

	free(publication->list);
	publication->list = malloc(len + 1);
	publication->list_count = list->count;
	if (publication->list && pread(fd, publication->list, len, 0) != (ssize_t)len) {
		free(publication->list);
		publication->list = NULL;
	}
	publication->list_error = publication->list ? 0 : fd < 0 ? -EMFILE : -ENOMEM;
	store_release(&publication->member.slot->list_received, list->request);
	feed_slots_announce(publication->member.all);
}

static struct xport_subscriber subscriber_of(const struct feed_listing *listing)
{
	struct xport_subscriber subscriber = {
		.addr = { .incarnation = listing->incarnation, .port = listing->port },
		.lag = listing->lag,
		.missed = listing->missed,
		.left_behind = listing->left_behind,
	};

	memcpy(subscriber.addr.node, listing->node, sizeof(listing->node));
	addr_set_user_tag(&subscriber.addr, user_tag(listing->uid));
	return subscriber;
}

int publication_list(struct publication *publication, struct xport_subscriber *list, size_t cap)
{
	struct feed_slot *slot = publication->member.slot;
	int r = publication_status(publication) ?: publication->list_error;

	publication->list_error = 0;
	if (r < 0)
		return r;
	if (!publication->list) {
		if (load_relaxed(&slot->list_wanted) == load_relaxed(&slot->list_received)) {
			word_raise(&slot->list_wanted);
			feed_member_tell(&publication->member);
		}
		return -EAGAIN;
	}
	for (size_t i = 0; i < MIN(cap, publication->list_count); i++)
		list[i] = subscriber_of(&publication->list[i]);
	free(publication->list);
	publication->list = NULL;
	return (int)publication->list_count;
}
