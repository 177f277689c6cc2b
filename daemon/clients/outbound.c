#include "daemon/clients/outbound.h"

#include "daemon/base/log.h"
#include "daemon/clients/box_grant.h"
#include "daemon/clients/client.h"
#include "daemon/clients/out_slots.h"
#include "daemon/clients/polling.h"
#include "daemon/clients/reclaim.h"
#include "daemon/net/net.h"

#define BACKLOG_MAX MIB(16)

static enum outbound_state state_of(const struct outbound *outbound)
{
	return load_relaxed(&outbound->record->state);
}

void outbound_mirror(const struct outbound *outbound)
{
	static const enum out_state shown[] = { [OUTBOUND_OPENING] = OUT_OPENING,
						[OUTBOUND_OPEN] = OUT_OPEN,
						[OUTBOUND_DORMANT] = OUT_DORMANT,
						[OUTBOUND_ENDED] = OUT_ENDED };
	const struct outbound_record *record = outbound->record;
	struct out_slot *slot = outbound->slot;

	store_relaxed(&slot->receiver, record->receiver);
	store_relaxed(&slot->receiver_consumed, record->receiver_consumed);
	store_relaxed(&slot->message_max, record->message_max);
	store_relaxed(&slot->error, record->error);
	store_release(&slot->state, shown[state_of(outbound)]);
}

static void set_state(struct outbound *outbound, enum outbound_state state)
{
	store_release(&outbound->record->state, state);
	outbound_mirror(outbound);
	if (state == OUTBOUND_DORMANT || state == OUTBOUND_ENDED)
		client_post(outbound->client, RING_OUT_SLOT, outbound->record->slot);
	client_note_progress(outbound->client);
	if (state != OUTBOUND_OPENING)
		event_free_if_any(&outbound->connect_timer);
}

static void fail(struct outbound *outbound, int error)
{
	struct clients *clients = outbound->client->clients;

	if (!outbound_takes_messages(outbound))
		return;
	clients->counters.flows_failed++;
	clients->counters.client_faults += error == EPROTO;
	log_debug("port %u: the flow to %s port %u failed: %s", outbound->client->record->port,
		  outbound->record->is_local ? "local" : ip_format(&outbound->record->to).text,
		  outbound->record->to_port, strerror(error));
	outbound->record->error = error;
	set_state(outbound, OUTBOUND_ENDED);
	/* This takes the sender off its quick path. */
	store_release(&outbound->slot->queue.reader_need_wakeup, WAKEUP_CLOSED);
}

static void confirm(struct outbound *outbound, uint64_t position)
{
	struct client *client = outbound->client;

	client->clients->counters.flow_confirmed_bytes += position - outbound_confirmed(outbound);
	store_release(&outbound->record->confirmed, position);
	source_release(&outbound->source, position);
	outbound->was_busy = outbound->moved = true;
	if (queue_writer_cares(&outbound->slot->queue, position) ||
	    load_relaxed(&client->segment->grant.starved))
		client_note_progress(client);
	client_mark_reclaimable(client);
}

static bool may_confirm(const struct outbound *outbound, uint64_t position)
{
	return position >= outbound_confirmed(outbound) && position <= outbound->source.tail;
}

/* The incarnation that the unconfirmed bytes are meant for, or 0. Read after the tail. */
static uint64_t pin_of(const struct outbound *outbound)
{
	if (load_acquire(&outbound->slot->pinned_until) <= outbound_confirmed(outbound))
		return 0;
	return load_relaxed(&outbound->slot->pin);
}

static void on_connect_timeout(evutil_socket_t unused, short what, void *argument)
{
	struct outbound *outbound = argument;
	bool node_is_silent =
		outbound->stream && outbound->carrier->wait(outbound->stream) == WAITS_FOR_NODE;

	fail(outbound, node_is_silent ? EHOSTUNREACH : ECONNREFUSED);
	outbound_review(outbound);
}

static int start_connect_timer(struct outbound *outbound)
{
	const struct client *client = outbound->client;

	if (state_of(outbound) != OUTBOUND_OPENING || outbound->connect_timer)
		return 0;
	outbound->connect_timer =
		evtimer_new(client->clients->events, on_connect_timeout, outbound);
	if (!outbound->connect_timer)
		return ENOMEM;
	timer_start(outbound->connect_timer, MSEC(client->record->connect_timeout_ms));
	return 0;
}

/* Returns a positive errno. */
static int open_stream(struct outbound *outbound)
{
	struct clients *clients = outbound->client->clients;
	const struct outbound_record *record = outbound->record;
	bool resumes = state_of(outbound) != OUTBOUND_OPENING;
	struct stream_offer offer = { .flow_id = record->flow_id,
				      .from_incarnation = record->sender,
				      .to_incarnation =
					      resumes ? record->receiver : pin_of(outbound),
				      .from_port = outbound->client->record->port,
				      .to_port = record->to_port,
				      .to = record->to,
				      .position = outbound_confirmed(outbound),
				      .resumes = resumes };

	if (record->is_local)
		outbound->stream = relay_open(&clients->relay, &offer, outbound);
	else if (net_mesh(clients->net))
		outbound->stream = out_stream_open(net_mesh(clients->net), &offer, outbound);
	else
		return EHOSTUNREACH;
	outbound->stream_accepted = outbound->stream_closing = false;
	return outbound->stream ? start_connect_timer(outbound) : ENOMEM;
}

static enum stream_ending ending_of(const struct outbound *outbound)
{
	if (outbound->closing == CLOSING_RETIRE || state_of(outbound) == OUTBOUND_DORMANT)
		return ENDING_RETIRED;
	if (!outbound_takes_messages(outbound))
		return ENDING_ABORTED;
	return load_acquire(&outbound->client->segment->closed) ? ENDING_CLOSED : ENDING_DIED;
}

static void close_stream(struct outbound *outbound)
{
	outbound->stream_closing = true;
	outbound->carrier->close(outbound->stream, ending_of(outbound));
}

/* Moves `cleared` over the messages that the receiver accepts. Returns a positive errno. */
static int clear_messages(struct outbound *outbound)
{
	const struct source *source = &outbound->source;
	uint64_t confirmed = outbound_confirmed(outbound);

	if (load_relaxed(&outbound->slot->largest) <= outbound->record->message_max) {
		outbound->cleared = source->tail;
		return 0;
	}
	if (outbound->cleared == UINT64_MAX)
		outbound->cleared =
			confirmed < source->tail ? source_need(source, confirmed).start : confirmed;

	int r = source_pass_within(source, &outbound->cleared, outbound->record->message_max);
	outbound->clearing = r == -EAGAIN;
	if (outbound->clearing)
		outbound_poll_for_a_while(outbound);
	/* What came before the large message is delivered first. */
	if (r == -EMSGSIZE && confirmed < outbound->cleared)
		return 0;
	return outbound->clearing ? 0 : -r;
}

/* Hands the stream what is new. Returns a positive errno. */
static int feed(struct outbound *outbound)
{
	uint64_t pin = pin_of(outbound);

	if (pin && pin != outbound->record->receiver)
		return ECONNRESET;

	int error = clear_messages(outbound);
	if (error)
		return error;
	if (outbound->cleared > outbound->fed) {
		outbound->fed = outbound->cleared;
		outbound->carrier->extend(outbound->stream, outbound->fed);
	}
	if (!outbound->record->is_local)
		return 0;
	client_notice_close(outbound->client->clients->ports[outbound->record->to_port].holder);
	if (load_relaxed(&outbound->slot->wants_box))
		box_consider(outbound);
	return 0;
}

/* The receiver read all that it was given, so what came later can go to the port's next holder. */
static int wake_dormant(struct outbound *outbound)
{
	if (outbound->source.tail == outbound_confirmed(outbound))
		return 0;
	if (pin_of(outbound))
		return ECONNRESET;
	box_lose_sender(outbound);
	outbound->record->was_accepted = false;
	outbound->record->flow_id = ledger_next_id(&outbound->client->clients->ledger);
	set_state(outbound, OUTBOUND_OPENING);
	return open_stream(outbound);
}

static int carry_on(struct outbound *outbound)
{
	if (!source_refresh(&outbound->source))
		return EPROTO;
	if (state_of(outbound) == OUTBOUND_DORMANT && outbound->stream && !outbound->stream_closing)
		close_stream(outbound);
	if (outbound->stream)
		return outbound->stream_accepted && !outbound->stream_closing ? feed(outbound) : 0;
	return state_of(outbound) == OUTBOUND_DORMANT ? wake_dormant(outbound)
						      : open_stream(outbound);
}

static void wind_up(struct outbound *outbound)
{
	struct outbound_record *record = outbound->record;

	event_free_if_any(&outbound->connect_timer);
	/* After a restart the receiver must first be reached again, to hear how the flow ended. */
	if (!outbound->stream && record->was_accepted && open_stream(outbound))
		record->was_accepted = false;
	if (outbound->stream && !outbound->stream_closing &&
	    (outbound->stream_accepted || !record->was_accepted))
		close_stream(outbound);
	if (!outbound_takes_messages(outbound)) {
		source_abandon(&outbound->source);
		client_note_progress(outbound->client);
	}
	if (!outbound->stream && (outbound->closing || client_has_exited(outbound->client)))
		outbound_free(outbound);
}

void outbound_review(struct outbound *outbound)
{
	outbound->clearing = false;
	if (outbound_takes_messages(outbound)) {
		int error = carry_on(outbound);
		if (error)
			fail(outbound, error);
	}
	if (!outbound_takes_messages(outbound) ||
	    (client_has_exited(outbound->client) &&
	     outbound_confirmed(outbound) == outbound->source.tail))
		wind_up(outbound);
}

void outbound_end_round(struct outbound *outbound)
{
	bool idle = !outbound->moved && outbound_confirmed(outbound) == outbound->source.tail;

	outbound->moved = false;
	if (!idle || !outbound->has_needed || !outbound->stream || !outbound->stream_accepted ||
	    outbound->stream_closing)
		return;
	outbound->has_needed = false;
	outbound->carrier->renew(outbound->stream);
	store_relaxed(&outbound->slot->window, 0);
}

static void on_accepted(void *flow, const struct stream_accept *accept)
{
	struct outbound *outbound = flow;
	struct outbound_record *record = outbound->record;

	outbound->stream_accepted = true;
	if (state_of(outbound) == OUTBOUND_OPENING) {
		record->receiver = accept->incarnation;
		record->message_max = accept->message_max;
		record->was_accepted = true;
		set_state(outbound, OUTBOUND_OPEN);
	}
	if (accept->incarnation != record->receiver || !may_confirm(outbound, accept->position))
		fail(outbound, ECONNRESET);
	else if (outbound_takes_messages(outbound))
		confirm(outbound, accept->position);
	outbound->fed = outbound_confirmed(outbound);
	outbound->cleared = UINT64_MAX;
	outbound_review(outbound);
}

static void fail_as_corrupt(struct outbound *outbound)
{
	fail(outbound, EPROTO);
	outbound_review(outbound);
}

static struct span on_bytes(void *flow, uint64_t position)
{
	struct outbound *outbound = flow;
	struct span span = source_bytes(&outbound->source, position);

	if (!span.len)
		fail_as_corrupt(outbound);
	return span;
}

static struct stream_need on_need(void *flow, uint64_t credit)
{
	struct outbound *outbound = flow;
	struct stream_need need = source_need(&outbound->source, credit);

	outbound->has_needed = true;
	if (!need.end && credit < outbound->fed)
		fail_as_corrupt(outbound);
	need.end = MIN(need.end, outbound->fed);
	return need;
}

static void on_confirmed(void *flow, uint64_t position)
{
	struct outbound *outbound = flow;

	if (!may_confirm(outbound, position))
		return;
	confirm(outbound, position);
	store_if_changed(
		&outbound->slot->window,
		(uint32_t)MIN(2 * outbound->carrier->window(outbound->stream), BACKLOG_MAX));
	if (position == outbound->fed &&
	    (position != outbound->source.tail || client_has_exited(outbound->client)))
		outbound_review(outbound);
}

static void on_ended(void *flow, const struct stream_verdict *verdict)
{
	struct outbound *outbound = flow;
	bool is_known = outbound_takes_messages(outbound) &&
			may_confirm(outbound, verdict->position) &&
			verdict->consumed <= verdict->position;

	if (is_known) {
		confirm(outbound, verdict->position);
		outbound->record->receiver_consumed = verdict->consumed;
	}
	if (is_known && !verdict->error && verdict->consumed == verdict->position)
		set_state(outbound, OUTBOUND_DORMANT);
	else
		fail(outbound, verdict->error > 0 ? verdict->error : ECONNRESET);
	close_stream(outbound);
	outbound_review(outbound);
}

static void on_closed(void *flow)
{
	struct outbound *outbound = flow;

	outbound->stream = NULL;
	outbound->record->was_accepted = false;
	if (client_has_exited(outbound->client) && outbound_takes_messages(outbound) &&
	    state_of(outbound) != OUTBOUND_DORMANT)
		outbound->closing = CLOSING_RETIRE;
	outbound_review(outbound);
}

void outbounds_fill_host(struct stream_host *host)
{
	host->out_accepted = on_accepted;
	host->out_bytes = on_bytes;
	host->out_need = on_need;
	host->out_confirmed = on_confirmed;
	host->out_ended = on_ended;
	host->out_closed = on_closed;
}
