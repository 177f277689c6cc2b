#include "daemon/feeds/remote.h"

#include "daemon/config/config.h"
#include "daemon/feeds/replica.h"
#include "daemon/feeds/wire.h"
#include "daemon/memory/quota.h"
#include "shm/clock.h"

#include <errno.h>

enum { REPORT_BYTES = sizeof(struct progress_report) };

struct remote {
	struct remotes *all;
	struct feed *feed;
	struct remote_record *record;
	struct user *user;
	struct replica *replica;
	struct in_stream *stream;
	bool is_accepted, is_ended;
	uint64_t lost_ns; /* when it last had a stream */
	uint64_t position;
	struct progress_report arriving, report;
	TAILQ_ENTRY(remote) in_feed;
	UT_hash_handle hh;
};

struct remote *remotes_next(const struct feed *feed, const struct remote *remote)
{
	return remote ? TAILQ_NEXT(remote, in_feed) : TAILQ_FIRST(&feed->remotes);
}

static void forget(struct remote *remote)
{
	if (remote->hh.tbl)
		HASH_DEL(remote->all->by_key, remote);
	DELIST(&remote->feed->remotes, remote, in_feed);
	quota_charge(remote->user, RESOURCE_IN_FLOWS, -1);
	feed_count_subscribers(remote->feed, -1);
	user_drop(remote->user);
	free(remote);
}

static void leave(struct remote *remote)
{
	feed_mark(remote->feed, WORK_MEMBERS);
	ledger_remove(remote->all->table->runtime->ledger, remote->record);
	forget(remote);
}

void remotes_forget(struct remotes *all)
{
	while (all->by_key)
		forget(all->by_key);
}

static struct remote *adopt(struct remotes *all, struct remote_record *record)
{
	struct feed *feed = feed_get(all->table, &record->name);
	struct remote *remote = feed ? malloc(sizeof(*remote)) : NULL;
	struct user *user =
		remote ? user_hold(all->table->runtime->quotas, record->credentials.uid) : NULL;

	if (!user) {
		free(remote);
		return NULL;
	}
	*remote = (struct remote){ all, feed, record, user, .lost_ns = clock_now_ns() };
	quota_charge(user, RESOURCE_IN_FLOWS, 1);
	feed_count_subscribers(feed, 1);
	ENLIST(&feed->remotes, remote, in_feed);
	HASH_ADD_KEYPTR(hh, all->by_key, &record->key, sizeof(record->key), remote);
	if (remote->hh.tbl)
		return remote;
	forget(remote);
	return NULL;
}

int remotes_restore(struct remotes *all, struct remote_record *record)
{
	return adopt(all, record) ? 0 : -ENOMEM;
}

void remotes_dial(const struct remotes *all)
{
	for (const struct remote *at = all->by_key; at && all->table->mesh; at = at->hh.next)
		mesh_dial(all->table->mesh, &at->record->from);
}

static struct remote *remote_new(struct remotes *all, const struct ip *from, struct flow_key key,
				 const struct stream_offer *offer)
{
	struct ledger *ledger = all->table->runtime->ledger;
	struct remote_record *record = ledger_add(ledger, TABLE_REMOTES);

	if (!record)
		return NULL;
	*record = (struct remote_record){ .name = { .port = offer->to_port, .topic = offer->topic },
					  .key = key,
					  .from = *from,
					  .mirror = offer->terms[LEASE_MIRROR],
					  .incarnation = offer->from_incarnation,
					  .to_user = offer->to_user,
					  .port = offer->from_port,
					  .wants_oldest = offer->terms[LEASE_WANTS_OLDEST],
					  .credentials = offer->sender };

	struct remote *remote = adopt(all, record);
	if (remote && !quota_check(remote->user, RESOURCE_IN_FLOWS, 1)) {
		store_release(&record->state, REMOTE_LIVE);
		return remote;
	}
	if (remote)
		forget(remote);
	ledger_remove(ledger, record);
	return NULL;
}

void remotes_take_offer(struct remotes *all, struct in_stream *stream, const struct ip *from,
			uint64_t node_id, const struct stream_offer *offer)
{
	struct flow_key key = { node_id, offer->flow_id };
	struct remote *remote;

	/* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it cannot read a word as bytes. */
	HASH_FIND(hh, all->by_key, &key, sizeof(key), remote);
	if (!remote && !offer->resumes)
		remote = remote_new(all, from, key, offer);
	if (!remote) {
		in_stream_refuse(stream, offer->resumes ? ECONNRESET : ENOBUFS);
		return;
	}
	if (remote->stream)
		in_stream_drop(remote->stream);
	in_stream_hold(stream, remote);
	remote->stream = stream;
	remote->is_accepted = remote->is_ended = false;
	remote->position = offer->position;
	remote->arriving = remote->report = (struct progress_report){ 0 };
	feed_mark(remote->feed, WORK_MEMBERS);
}

static void admit(struct remote *remote, const struct log_file *file)
{
	struct remote_record *record = remote->record;
	struct log_point start = log_file_find(file, record->wants_oldest ? LOG_OLDEST : LOG_END);

	remote->replica =
		replica_find(remote->feed, record->mirror)
			?: replica_open(remote->feed, &record->from, record->mirror, start);
	if (remote->replica)
		permit_grant(&record->permit, file->record->generation, start.sequence);
	else
		feed_retry(remote->feed);
}

static void grant_credit(const struct remote *remote)
{
	in_stream_grant(remote->stream, roundup(remote->position + 1, REPORT_BYTES));
}

/* A refusal waits until the mirror has all that the subscriber may still read. */
static void answer(struct remote *remote)
{
	const struct permit *permit = &remote->record->permit;
	uint64_t generation = load_relaxed(&permit->generation);

	if (permit_error(permit) &&
	    (!remote->replica || replica_has_passed(remote->replica, permit->vetted))) {
		remote->is_ended = true;
		in_stream_end(remote->stream,
			      &(struct stream_verdict){ .error = permit_error(permit) }, remote);
	} else if (generation && !remote->is_accepted) {
		struct stream_accept accept = { .incarnation = generation,
						.message_max = permit->sequence,
						.position = remote->position };

		remote->is_accepted = true;
		in_stream_accept(remote->stream, &accept, remote);
		grant_credit(remote);
	}
}

static bool has_lapsed(const struct remote *remote)
{
	const struct runtime *runtime = remote->all->table->runtime;
	uint64_t deadline_ns = remote->lost_ns + runtime->config->net.peer_timeout_ns;

	if (remote->stream)
		return false;
	if (runtime->now_ns >= deadline_ns ||
	    (remote->replica && replica_is_abandoned(remote->replica)))
		return true;
	feed_review_after(remote->feed, deadline_ns - runtime->now_ns);
	return false;
}

static void review(struct remote *remote, const struct gate *gate)
{
	struct remote_record *record = remote->record;
	const struct permit *permit = &record->permit;

	if (permit_check(&record->permit, gate, &record->credentials, record->to_user))
		admit(remote, gate->file);
	if (remote->stream && !remote->is_ended)
		answer(remote);
	/* The mirror gets no log that a subscriber there is refused, until that one has left. */
	if (remote->replica)
		replica_note_member(remote->replica,
				    permit_error(permit) ? permit->vetted : UINT64_MAX);
}

uint32_t remotes_review(struct feed *feed, const struct gate *gate)
{
	uint32_t admitted = 0;

	for (struct remote *at = TAILQ_FIRST(&feed->remotes), *next; at; at = next) {
		next = TAILQ_NEXT(at, in_feed);
		if (!at->replica && load_relaxed(&at->record->permit.generation))
			at->replica = replica_find(feed, at->record->mirror);
		if (has_lapsed(at)) {
			leave(at);
			continue;
		}
		review(at, gate);
		admitted += permit_is_granted(&at->record->permit);
	}
	return admitted;
}

bool remote_describe(const struct remote *remote, struct feed_listing *listing)
{
	const struct remote_record *record = remote->record;
	const struct progress_report *report = &remote->report;

	if (!remote->replica || !permit_is_granted(&record->permit))
		return false;
	*listing = (struct feed_listing){
		.incarnation = record->incarnation,
		.lag = le64toh(report->lag) + replica_lag(remote->replica),
		.missed = le64toh(report->missed),
		.uid = record->credentials.uid,
		.gaps = le32toh(report->gaps),
		.port = record->port,
		.left_behind = report->left_behind || replica_is_cut(remote->replica),
	};
	memcpy(listing->node, record->from.bytes, sizeof(listing->node));
	return true;
}

static struct span on_room(void *flow, uint64_t position)
{
	size_t offset = position % REPORT_BYTES;

	return (struct span){ (uint8_t *)&((struct remote *)flow)->arriving + offset,
			      REPORT_BYTES - offset };
}

static void on_arrived(void *flow, uint64_t position)
{
	struct remote *remote = flow;

	remote->position = position;
	if (position % REPORT_BYTES == 0)
		remote->report = remote->arriving;
	grant_credit(remote);
}

static void on_needed(void *flow, const struct stream_need *need)
{
}

static void on_closed(void *flow, enum stream_ending ending)
{
	leave(flow);
}

static void on_lost(void *flow, int error)
{
	struct remote *remote = flow;

	remote->stream = NULL;
	remote->lost_ns = clock_now_ns();
	if (error)
		leave(remote);
	else
		feed_mark(remote->feed, WORK_MEMBERS);
}

void remotes_fill_host(struct stream_host *host)
{
	host->in_room = on_room;
	host->in_arrived = on_arrived;
	host->in_needed = on_needed;
	host->in_closed = on_closed;
	host->in_lost = on_lost;
}
