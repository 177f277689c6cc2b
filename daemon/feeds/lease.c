#include "daemon/feeds/lease.h"

#include "daemon/base/log.h"
#include "daemon/feeds/mirror.h"
#include "daemon/feeds/permit.h"
#include "daemon/feeds/wire.h"

#include <errno.h>

struct lease {
	struct feed_table *table;
	struct feed *feed; /* NULL once the subscriber has left */
	struct subscriber_record *record;
	struct out_stream *stream;
	bool is_accepted, is_closing;
	unsigned resets; /* the feed's, when the stream was opened */
	struct progress_report report;
	uint64_t sent, confirmed; /* one report is on its way at a time */
	TAILQ_ENTRY(lease) in_closing;
};

static struct lease *lease_alloc(struct feed_table *table, struct feed *feed,
				 struct subscriber_record *record)
{
	struct lease *lease = malloc(sizeof(*lease));

	if (lease)
		*lease = (struct lease){ table, feed, record };
	return lease;
}

struct lease *lease_new(struct feed *feed, struct subscriber_record *record)
{
	return lease_alloc(feed->table, feed, record);
}

int lease_restore_closing(struct feed_table *table, struct subscriber_record *record)
{
	struct lease *lease = lease_alloc(table, NULL, record);

	if (!lease)
		return -ENOMEM;
	ENLIST(&table->closing_leases, lease, in_closing);
	return 0;
}

void lease_forget(struct lease *lease)
{
	DELIST(&lease->table->closing_leases, lease, in_closing);
	free(lease);
}

/* With no @subscriber, the stream is opened only to be closed. */
static void open_stream(struct lease *lease, const struct endpoint *subscriber)
{
	const struct subscriber_record *record = lease->record;
	bool is_granted = permit_is_granted(&record->permit);
	struct stream_offer offer = {
		.flow_id = record->id,
		.from_incarnation = record->at.incarnation,
		.to_user = record->to_user,
		.to_port = record->name.port,
		.topic = record->name.topic,
		.watches = true,
		.terms = { [LEASE_MIRROR] = record->name.mirror,
			   [LEASE_WANTS_OLDEST] = record->wants_oldest && !record->permit.vetted },
		.to = record->name.node,
		.resumes = is_granted || !subscriber,
	};

	if (subscriber) {
		offer.from_port = endpoint_record(subscriber)->port;
		offer.sender = endpoint_record(subscriber)->credentials;
	}
	lease->stream =
		lease->table->mesh ? out_stream_open(lease->table->mesh, &offer, lease) : NULL;
	lease->is_accepted = lease->is_closing = false;
	lease->sent = lease->confirmed = 0;
	lease->resets = lease->feed ? lease->feed->resets : 0;
}

static void close_stream(struct lease *lease)
{
	if (!lease->is_closing)
		out_stream_close(lease->stream, ENDING_CLOSED);
	lease->is_closing = true;
}

void lease_review(struct lease *lease, const struct endpoint *subscriber)
{
	struct permit *permit = &lease->record->permit;

	if (!lease->table->mesh && !permit_error(permit))
		permit_revoke(permit, lease->feed, EHOSTUNREACH);
	/* A node that forgot one lease forgot them all. This subscriber must ask again, or it could
	 * read a log that another's new lease brought, and whose publisher would refuse it. */
	if (lease->stream && permit_is_granted(permit) && lease->resets != lease->feed->resets) {
		permit_revoke(permit, lease->feed, 0);
		close_stream(lease);
	}
	if (permit_error(permit) && lease->stream)
		close_stream(lease);
	if (permit_error(permit) || lease->stream)
		return;
	open_stream(lease, subscriber);
	if (!lease->stream)
		feed_retry(lease->feed);
}

bool lease_report(struct lease *lease, const struct feed_listing *listing)
{
	struct progress_report report = { htole64(listing->lag), htole64(listing->missed),
					  htole32(listing->gaps), htole32(listing->left_behind) };

	if (!lease->is_accepted || lease->is_closing ||
	    !memcmp(&report, &lease->report, sizeof(report)))
		return false;
	if (lease->confirmed == lease->sent) {
		lease->report = report;
		lease->sent += sizeof(report);
		out_stream_extend(lease->stream, lease->sent);
	}
	return true;
}

static void finish(struct lease *lease)
{
	ledger_remove(lease->table->runtime->ledger, lease->record);
	lease_forget(lease);
}

void lease_close(struct lease *lease)
{
	store_release(&lease->record->state, SUBSCRIBER_LEFT);
	lease->feed = NULL;
	ENLIST(&lease->table->closing_leases, lease, in_closing);
	/* An earlier daemon may have opened the lease, so the other node must hear in any case. */
	if (!lease->stream)
		open_stream(lease, NULL);
	if (lease->stream)
		close_stream(lease);
	else
		finish(lease);
}

void leases_resume(struct feed_table *table)
{
	for (struct lease *lease = TAILQ_FIRST(&table->closing_leases), *next; lease;
	     lease = next) {
		next = TAILQ_NEXT(lease, in_closing);
		lease_close(lease);
	}
}

void leases_forget(struct feed_table *table)
{
	for (struct lease *lease = TAILQ_FIRST(&table->closing_leases), *next; lease;
	     lease = next) {
		next = TAILQ_NEXT(lease, in_closing);
		lease_forget(lease);
	}
}

static void on_accepted(void *flow, const struct stream_accept *accept)
{
	struct lease *lease = flow;
	struct permit *permit = &lease->record->permit;

	lease->is_accepted = true;
	/* The other daemon may be a new one, which takes all to be zero until it is told. */
	if (lease->confirmed == lease->sent)
		lease->report = (struct progress_report){ 0 };
	if (!permit_is_granted(permit))
		permit_grant(permit, accept->incarnation, accept->message_max);
	feed_mark(lease->feed, WORK_MEMBERS);
	feed_note_progress(lease->feed);
}

static struct span on_bytes(void *flow, uint64_t position)
{
	struct lease *lease = flow;
	size_t offset = position % sizeof(lease->report);

	return (struct span){ (uint8_t *)&lease->report + offset, sizeof(lease->report) - offset };
}

static struct stream_need on_need(void *flow, uint64_t credit)
{
	return (struct stream_need){ 0 };
}

static void on_confirmed(void *flow, uint64_t position)
{
	((struct lease *)flow)->confirmed = position;
}

/* If the other node has only forgotten us, or is silent, the subscription asks again. */
static void on_ended(void *flow, const struct stream_verdict *verdict)
{
	struct lease *lease = flow;
	int error = verdict->error ?: EPROTO;
	bool is_lost = error == ECONNRESET || error == EHOSTUNREACH;

	log_debug("feed %s %u/%u: a lease ended: %s", ip_format(&lease->feed->name.node).text,
		  lease->feed->name.port, lease->feed->name.topic, strerror(error));
	/* Those that resumed before the last reset tell nothing new. */
	if (error == ECONNRESET && lease->resets == lease->feed->resets)
		lease->feed->resets++;
	if (is_lost)
		mirror_lose_source(lease->feed, error);
	permit_revoke(&lease->record->permit, lease->feed, is_lost ? 0 : error);
	close_stream(lease);
	feed_mark(lease->feed, WORK_MEMBERS);
}

static void on_closed(void *flow)
{
	struct lease *lease = flow;

	lease->stream = NULL;
	if (lease->feed)
		feed_mark(lease->feed, WORK_MEMBERS);
	else
		finish(lease);
}

void leases_fill_host(struct stream_host *host)
{
	host->out_accepted = on_accepted;
	host->out_bytes = on_bytes;
	host->out_need = on_need;
	host->out_confirmed = on_confirmed;
	host->out_ended = on_ended;
	host->out_closed = on_closed;
}
