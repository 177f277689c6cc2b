#include "daemon/flows/outbound.h"

#include "daemon/base/log.h"
#include "daemon/endpoints/ports.h"
#include "daemon/net/net.h"
#include "shm/wakeup.h"

#include <errno.h>

#define BACKLOG_MAX MIB(16)
#define PAUSE_NS MSEC(500)

struct outbound {
	struct outbounds *all;
	struct outbound_record *record;
	struct flow_table *table;
	struct endpoint *endpoint;
	struct client_channel *channel;
	struct out_slot *slot;
	enum out_closing closing;
	struct source source;
	struct source_poll poll;
	uint32_t told_of_room;
	struct box_end box;

	const struct stream_ops *ops;
	struct out_stream *stream;
	bool stream_accepted, stream_closing;
	uint64_t cleared; /* no message before it is too large for the receiver */
	uint64_t fed;	  /* as far as the stream has been extended */
	bool has_needed;  /* so it may hold more credit than an idle flow should */
	bool moved;	  /* since the last round */
	bool is_paused;	  /* a daemon had no memory for the stream; the timer tries again */
	struct event connect_timer;
};

static enum outbound_state state_of(const struct outbound *outbound)
{
	return load_relaxed(&outbound->record->state);
}

static bool takes_messages(const struct outbound *outbound)
{
	return !outbound->closing && state_of(outbound) != OUTBOUND_ENDED;
}

static uint64_t confirmed_of(const struct outbound *outbound)
{
	return load_relaxed(&outbound->record->confirmed);
}

/* All zeros for this node, whichever of its names the sender used. */
static struct ip node_of(const struct outbound_record *record)
{
	return record->is_local ? (struct ip){ { 0 } } : record->to;
}

static bool pool_is_starved(const struct outbound *outbound)
{
	return send_pool_is_starved(&endpoint_memory(outbound->endpoint)->send);
}

/* Makes the client's slot show what the record says. */
static void mirror(const struct outbound *outbound)
{
	static const enum out_state shown[] = { [OUTBOUND_OPENING] = OUT_OPENING,
						[OUTBOUND_OPEN] = OUT_OPEN,
						[OUTBOUND_DORMANT] = OUT_DORMANT,
						[OUTBOUND_ENDED] = OUT_ENDED };
	const struct outbound_record *record = outbound->record;
	struct out_slot *slot = outbound->slot;

	store_relaxed(&slot->receiver, record->receiver);
	store_relaxed(&slot->receiver_consumed, record->receiver_consumed);
	store_relaxed(&slot->receiver_uid, record->receiver_uid);
	store_relaxed(&slot->message_max, record->message_max);
	store_relaxed(&slot->error, record->error);
	store_release(&slot->state, shown[state_of(outbound)]);
}

static void set_state(struct outbound *outbound, enum outbound_state state)
{
	store_release(&outbound->record->state, state);
	mirror(outbound);
	if (state == OUTBOUND_DORMANT || state == OUTBOUND_ENDED)
		channel_post(outbound->channel, RING_OUT_SLOT, outbound->record->at.slot);
	channel_note_progress(outbound->channel);
	if (state != OUTBOUND_OPENING)
		evtimer_del(&outbound->connect_timer);
}

static void fail(struct outbound *outbound, int error)
{
	if (!takes_messages(outbound))
		return;
	outbound->all->counters->flows_failed++;
	if (error == EPROTO)
		endpoint_note_fault(outbound->endpoint);
	log_debug("port %u: the flow to %s port %u failed: %s",
		  endpoint_record(outbound->endpoint)->port,
		  outbound->record->is_local ? "local" : ip_format(&outbound->record->to).text,
		  outbound->record->to_port, strerror(error));
	outbound->record->error = error;
	outbound->record->lost_from = confirmed_of(outbound);
	set_state(outbound, OUTBOUND_ENDED);
	source_poll_stop(outbound->all->polls, &outbound->poll);
	/* This takes the sender off its quick path. */
	store_release(&outbound->slot->queue.reader_need_wakeup, WAKEUP_CLOSED);
}

/* A sender that has been refused by many flows asks to be told which one has room. */
static void tell_of_room(struct outbound *outbound)
{
	uint32_t request = load_relaxed(&outbound->slot->queue.writer_need_wakeup);

	channel_note_progress(outbound->channel);
	if (request != outbound->told_of_room)
		channel_post(outbound->channel, RING_OUT_SLOT, outbound->record->at.slot);
	outbound->told_of_room = request;
}

static void confirm(struct outbound *outbound, uint64_t position)
{
	outbound->all->counters->flow_confirmed_bytes += position - confirmed_of(outbound);
	store_release(&outbound->record->confirmed, position);
	source_release(&outbound->source, position);
	source_poll_note_progress(&outbound->poll);
	outbound->moved = true;
	if (queue_writer_cares(&outbound->slot->queue, position) || pool_is_starved(outbound))
		tell_of_room(outbound);
	endpoint_mark(outbound->endpoint);
}

static bool may_confirm(const struct outbound *outbound, uint64_t position)
{
	return position >= confirmed_of(outbound) && position <= source_tail(&outbound->source);
}

/* The incarnation that the unconfirmed bytes are meant for, or 0. Read after the tail. */
static uint64_t pin_of(const struct outbound *outbound)
{
	if (load_acquire(&outbound->slot->pinned_until) <= confirmed_of(outbound))
		return 0;
	return load_relaxed(&outbound->slot->pin);
}

static void start_connect_timer(struct outbound *outbound)
{
	timer_start(&outbound->connect_timer,
		    MSEC(endpoint_record(outbound->endpoint)->connect_timeout_ms));
}

static void pause_opening(struct outbound *outbound)
{
	outbound->is_paused = true;
	timer_start(&outbound->connect_timer, PAUSE_NS);
}

/* Returns a positive errno. */
static int open_stream(struct outbound *outbound)
{
	struct mesh *mesh = net_mesh(outbound->all->net);
	const struct endpoint_record *sender = endpoint_record(outbound->endpoint);
	const struct outbound_record *record = outbound->record;
	bool resumes = state_of(outbound) != OUTBOUND_OPENING;
	struct stream_offer offer = { .flow_id = record->flow_id,
				      .from_incarnation = record->at.incarnation,
				      .to_incarnation =
					      resumes ? record->receiver : pin_of(outbound),
				      .from_port = sender->port,
				      .sender = sender->credentials,
				      .to_user = load_relaxed(&outbound->slot->user),
				      .watches = record->watches,
				      .to_port = record->to_port,
				      .to = record->to,
				      .position = confirmed_of(outbound),
				      .resumes = resumes };

	if (record->is_local)
		outbound->stream = relay_open(outbound->all->relay, &offer, outbound);
	else if (mesh)
		outbound->stream = out_stream_open(mesh, &offer, outbound);
	else
		return EHOSTUNREACH;
	outbound->stream_accepted = outbound->stream_closing = false;
	if (!resumes)
		start_connect_timer(outbound);
	return outbound->stream ? 0 : ENOMEM;
}

static enum stream_ending ending_of(const struct outbound *outbound)
{
	if (outbound->closing == CLOSING_RETIRE || state_of(outbound) == OUTBOUND_DORMANT)
		return ENDING_RETIRED;
	if (!takes_messages(outbound))
		return ENDING_ABORTED;
	return endpoint_has_closed(outbound->endpoint) ? ENDING_CLOSED : ENDING_DIED;
}

static void close_stream(struct outbound *outbound)
{
	outbound->stream_closing = true;
	outbound->ops->close(outbound->stream, ending_of(outbound));
}

static struct inbound *local_inbound(const struct outbound *outbound)
{
	return inbound_find_local(outbound->all->inbounds, outbound->record->flow_id);
}

/* For an open flow within this node: its reader has gone, and the verdict is on its way. */
static bool is_about_to_end(const struct outbound *outbound)
{
	const struct inbound *inbound = local_inbound(outbound);

	return !inbound || inbound_reader_has_exited(inbound);
}

/* Moves `cleared` over the messages that the receiver accepts. Returns a positive errno. */
static int clear_messages(struct outbound *outbound)
{
	const struct source *source = &outbound->source;
	uint64_t confirmed = confirmed_of(outbound);

	if (load_relaxed(&outbound->slot->largest) <= outbound->record->message_max) {
		outbound->cleared = source_tail(source);
		return 0;
	}
	if (outbound->cleared == UINT64_MAX)
		outbound->cleared = confirmed < source_tail(source)
					    ? source_need(source, confirmed).start
					    : confirmed;

	int r = source_pass_within(source, &outbound->cleared, confirmed,
				   outbound->record->message_max);
	/* The limit of a receiver that has just gone is not that of the port's next holder. */
	if (r == -EMSGSIZE && outbound->record->is_local && is_about_to_end(outbound))
		r = -EAGAIN;
	if (r == -EAGAIN)
		source_poll_again(outbound->all->polls, &outbound->poll);
	/* What came before the large message is delivered first. */
	return r == -EAGAIN || (r == -EMSGSIZE && confirmed < outbound->cleared) ? 0 : -r;
}

/* Whether the port's holder has closed and the loop has yet to act on that. A message that was sent
 * afterwards must not go into a queue that nobody reads. Ask after reading the tail. */
static bool awaits_local_close(struct outbound *outbound)
{
	struct endpoint *holder =
		ports_holder(outbound->all->runtime->ports, outbound->record->to_port);

	if (!holder || !endpoint_has_closed(holder))
		return false;
	channel_poll_for_a_while(endpoint_channel(holder));
	source_poll_again(outbound->all->polls, &outbound->poll);
	return true;
}

static void request_box(struct outbound *outbound)
{
	struct outbounds *all = outbound->all;
	struct inbound *inbound =
		box_may_request(all->boxes, &outbound->box) ? local_inbound(outbound) : NULL;

	if (inbound)
		box_request(all->boxes, outbound->record, &outbound->box, inbound_box(inbound));
}

/* Hands the stream what is new. Returns a positive errno. */
static int extend_stream(struct outbound *outbound)
{
	uint64_t pin = pin_of(outbound);
	uint32_t user = load_relaxed(&outbound->slot->user);

	if (pin && pin != outbound->record->receiver)
		return ECONNRESET;
	if (user && user != user_tag(outbound->record->receiver_uid))
		return EACCES;
	if (outbound->record->is_local && awaits_local_close(outbound))
		return 0;

	int error = clear_messages(outbound);
	if (error)
		return error;
	if (outbound->cleared > outbound->fed) {
		outbound->fed = outbound->cleared;
		outbound->ops->extend(outbound->stream, outbound->fed);
	}
	if (outbound->record->is_local && load_relaxed(&outbound->slot->wants_box))
		request_box(outbound);
	return 0;
}

/* The receiver read all that it was given, so what came later can go to the port's next holder. */
static int wake_dormant(struct outbound *outbound)
{
	if (source_tail(&outbound->source) == confirmed_of(outbound))
		return 0;
	if (pin_of(outbound))
		return ECONNRESET;
	box_leave(&outbound->box);
	outbound->record->was_accepted = false;
	outbound->record->flow_id = ledger_next_id(outbound->all->runtime->ledger);
	set_state(outbound, OUTBOUND_OPENING);
	return open_stream(outbound);
}

static int carry_on(struct outbound *outbound)
{
	if (!source_refresh(&outbound->source) ||
	    (outbound->record->watches && source_tail(&outbound->source)))
		return EPROTO;
	if (state_of(outbound) == OUTBOUND_DORMANT && outbound->stream && !outbound->stream_closing)
		close_stream(outbound);
	if (outbound->stream)
		return outbound->stream_accepted && !outbound->stream_closing
			       ? extend_stream(outbound)
			       : 0;
	if (outbound->is_paused)
		return 0;
	return state_of(outbound) == OUTBOUND_DORMANT ? wake_dormant(outbound)
						      : open_stream(outbound);
}

void outbound_forget(struct outbound *outbound)
{
	box_forget(&outbound->box);
	source_poll_stop(outbound->all->polls, &outbound->poll);
	flow_table_remove(outbound->table, outbound->record->at.slot);
	evtimer_del(&outbound->connect_timer);
	free(outbound);
}

/* For a flow that its client never let go of, and so may never have seen fail. */
static void log_lost(const struct outbound *outbound)
{
	const struct endpoint_record *sender = endpoint_record(outbound->endpoint);
	const struct outbound_record *record = outbound->record;
	uint64_t tail = load_relaxed(&outbound->slot->queue.tail);
	struct loss loss = { .from_uid = sender->uid,
			     .from_port = sender->port,
			     .to = node_of(record),
			     .to_port = record->to_port,
			     .error = record->error };

	if (record->error)
		loss.bytes = MIN(tail - MIN(tail, record->lost_from), sender->arena_size);
	if (!box_has_receiver(&outbound->box))
		loss.bytes += box_backlog(&outbound->box);
	loss_log_add(outbound->all->losses, &loss);
}

static void outbound_free(struct outbound *outbound)
{
	if (!load_relaxed(&outbound->slot->closing))
		log_lost(outbound);
	box_leave(&outbound->box);
	/* The slot first: one that is in use with no record would be sent again from its start. */
	store_release(&outbound->slot->use.freed, outbound->record->at.serial);
	channel_post(outbound->channel, RING_OUT_SLOT, outbound->record->at.slot);
	ledger_remove(outbound->all->runtime->ledger, outbound->record);
	endpoint_mark(outbound->endpoint);
	if (endpoint_has_exited(outbound->endpoint) && outbound->table->count == 1)
		channel_request_scan(outbound->channel); /* at whose end the endpoint is freed */
	outbound_forget(outbound);
}

static void wind_up(struct outbound *outbound)
{
	struct outbound_record *record = outbound->record;

	evtimer_del(&outbound->connect_timer);
	/* After a restart the receiver must first be reached again, to hear how the flow ended. */
	if (!outbound->stream && record->was_accepted && open_stream(outbound))
		record->was_accepted = false;
	if (outbound->stream && !outbound->stream_closing &&
	    (outbound->stream_accepted || !record->was_accepted))
		close_stream(outbound);
	if (!takes_messages(outbound)) {
		source_abandon(&outbound->source);
		channel_note_progress(outbound->channel);
	}
	if (!outbound->stream && (outbound->closing || endpoint_has_exited(outbound->endpoint)))
		outbound_free(outbound);
}

static void review(struct outbound *outbound)
{
	if (takes_messages(outbound)) {
		int error = carry_on(outbound);
		if (error == ENOMEM && !outbound->stream)
			pause_opening(outbound);
		else if (error)
			fail(outbound, error);
	}
	if (!takes_messages(outbound) || (endpoint_has_exited(outbound->endpoint) &&
					  confirmed_of(outbound) == source_tail(&outbound->source)))
		wind_up(outbound);
}

static void on_connect_timeout(evutil_socket_t unused, short what, void *argument)
{
	struct outbound *outbound = argument;
	bool node_is_silent =
		outbound->stream && outbound->ops->wait(outbound->stream) == WAITS_FOR_NODE;

	if (!outbound->is_paused)
		fail(outbound, node_is_silent ? EHOSTUNREACH : ECONNREFUSED);
	outbound->is_paused = false;
	review(outbound);
}

static void close_slot(struct outbound *outbound, enum out_closing closing)
{
	outbound->closing = closing;
	source_poll_stop(outbound->all->polls, &outbound->poll);
}

void outbound_take_event(struct outbound *outbound)
{
	uint32_t closing = load_acquire(&outbound->slot->closing);

	if (closing && !outbound->closing)
		close_slot(outbound, MIN(closing, CLOSING_RETIRE));
	/* Both repair what an earlier daemon left half done; the second also takes in a seal. */
	mirror(outbound);
	if (takes_messages(outbound))
		source_release(&outbound->source, confirmed_of(outbound));
	if (pool_is_starved(outbound))
		channel_note_progress(outbound->channel);
	box_serve(&outbound->box);
	source_poll_for_a_while(outbound->all->polls, &outbound->poll);
	review(outbound);
}

static void on_grown(struct source_poll *poll)
{
	struct outbound *outbound = CONTAINER_OF(poll, struct outbound, poll);

	channel_poll_for_a_while(outbound->channel);
	review(outbound);
}

bool outbounds_poll(struct outbounds *all)
{
	return source_polls_run(all->polls, on_grown);
}

static struct outbound *outbound_open(struct outbounds *all, struct flow_table *table,
				      struct outbound_record *record)
{
	struct out_slot *slot = &endpoint_slot(table->endpoint, record->at.slot)->out;
	struct outbound *outbound = malloc(sizeof(*outbound));

	if (!outbound)
		return NULL;
	*outbound = (struct outbound){ .all = all,
				       .record = record,
				       .table = table,
				       .endpoint = table->endpoint,
				       .channel = endpoint_channel(table->endpoint),
				       .slot = slot,
				       .poll = { &outbound->source, &slot->largest },
				       .ops = record->is_local ? &relay_ops : &mesh_ops };
	if (flow_table_put(table, &record->at, outbound, &outbound->box) < 0) {
		free(outbound);
		return NULL;
	}
	source_init(&outbound->source, &slot->queue, &endpoint_memory(table->endpoint)->send_arena,
		    &endpoint_record(table->endpoint)->send_granted, confirmed_of(outbound));
	evtimer_assign(&outbound->connect_timer, all->runtime->events, on_connect_timeout,
		       outbound);
	return outbound;
}

struct node_port outbounds_destination(const struct outbounds *all, struct peer_address to)
{
	struct ip node;

	memcpy(&node, to.node, sizeof(node));
	if (ip_is_none(&node) || net_is_local(all->net, &node))
		return (struct node_port){ .port = to.port };
	return (struct node_port){ node, to.port };
}

struct outbound *outbound_new(struct outbounds *all, struct flow_table *table, uint32_t slot,
			      uint32_t serial)
{
	struct peer_address to = endpoint_slot(table->endpoint, slot)->out.to;
	struct ledger *ledger = all->runtime->ledger;
	struct outbound_record *record = ledger_add(ledger, TABLE_OUTBOUNDS);

	if (!record)
		return NULL;
	fence_compiler(); /* or the address might be read again from the client's memory */
	record->at = endpoint_slot_ref(table->endpoint, slot, serial);
	record->flow_id = ledger_next_id(ledger);
	memcpy(&record->to, to.node, sizeof(record->to));
	record->to_port = to.port;
	record->watches = load_relaxed(&endpoint_slot(table->endpoint, slot)->out.watches);

	struct node_port destination = outbounds_destination(all, to);
	record->is_local = ip_is_none(&destination.node);

	struct outbound *outbound = outbound_open(all, table, record);
	if (!outbound) {
		ledger_remove(ledger, record);
		return NULL;
	}
	store_release(&record->state, OUTBOUND_OPENING);
	all->counters->flows_opened++;
	return outbound;
}

int outbound_restore(struct outbounds *all, struct flow_table *table,
		     struct outbound_record *record, void **restored)
{
	const struct slot_pair *slots = endpoint_slot(table->endpoint, record->at.slot);

	if (!slots)
		return -ENOMEM;

	const struct slot_use *use = &slots->out.use;

	/* The last daemon may have died between freeing the slot and removing the record. */
	if (load_acquire(&use->serial) != record->at.serial || !slot_in_use(use))
		return -ENOENT;

	struct outbound *outbound = *restored = outbound_open(all, table, record);
	if (!outbound)
		return -ENOMEM;
	source_poll_inherit(&outbound->poll);
	if (!takes_messages(outbound))
		source_poll_stop(all->polls, &outbound->poll);
	return 0;
}

struct box_end *outbound_box(struct outbound *outbound, uint64_t flow_id)
{
	return outbound->record->flow_id == flow_id ? &outbound->box : NULL;
}

bool outbound_is_unaccepted(const struct outbound *outbound, struct node_port *to)
{
	const struct outbound_record *record = outbound->record;

	*to = (struct node_port){ node_of(record), record->to_port };
	return state_of(outbound) == OUTBOUND_OPENING && !outbound->closing && !record->watches;
}

void outbound_end_round(struct outbound *outbound)
{
	bool idle = !outbound->moved && confirmed_of(outbound) == source_tail(&outbound->source);

	outbound->moved = false;
	if (!idle || !outbound->has_needed || !outbound->stream || !outbound->stream_accepted ||
	    outbound->stream_closing)
		return;
	outbound->has_needed = false;
	outbound->ops->renew(outbound->stream);
	store_relaxed(&outbound->slot->window, 0);
}

static void on_queued(void *flow, bool queued)
{
	struct outbound *outbound = flow;

	if (queued)
		evtimer_del(&outbound->connect_timer);
	else
		start_connect_timer(outbound);
}

static void on_accepted(void *flow, const struct stream_accept *accept)
{
	struct outbound *outbound = flow;
	struct outbound_record *record = outbound->record;

	outbound->stream_accepted = true;
	if (state_of(outbound) == OUTBOUND_OPENING) {
		record->receiver = accept->incarnation;
		record->receiver_uid = accept->uid;
		record->message_max = accept->message_max;
		record->was_accepted = true;
		set_state(outbound, OUTBOUND_OPEN);
	}
	if (accept->incarnation != record->receiver || !may_confirm(outbound, accept->position))
		fail(outbound, ECONNRESET);
	else if (takes_messages(outbound))
		confirm(outbound, accept->position);
	outbound->fed = confirmed_of(outbound);
	outbound->cleared = UINT64_MAX;
	review(outbound);
}

static void fail_as_corrupt(struct outbound *outbound)
{
	fail(outbound, EPROTO);
	review(outbound);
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
	store_if_changed(&outbound->slot->window,
			 (uint32_t)MIN(2 * outbound->ops->window(outbound->stream), BACKLOG_MAX));
	if (position == outbound->fed &&
	    (position != source_tail(&outbound->source) || endpoint_has_exited(outbound->endpoint)))
		review(outbound);
}

static void on_ended(void *flow, const struct stream_verdict *verdict)
{
	struct outbound *outbound = flow;
	bool is_known = takes_messages(outbound) && may_confirm(outbound, verdict->position) &&
			verdict->consumed <= verdict->position;

	if (is_known) {
		confirm(outbound, verdict->position);
		outbound->record->receiver_consumed = verdict->consumed;
	}
	if (verdict->error == ENOBUFS && state_of(outbound) == OUTBOUND_OPENING)
		pause_opening(outbound);
	else if (is_known && !verdict->error && verdict->consumed == verdict->position)
		set_state(outbound, OUTBOUND_DORMANT);
	else
		fail(outbound, verdict->error > 0 ? verdict->error : ECONNRESET);
	if (is_known)
		outbound->record->lost_from = verdict->consumed;
	close_stream(outbound);
	review(outbound);
}

static void on_closed(void *flow)
{
	struct outbound *outbound = flow;

	outbound->stream = NULL;
	outbound->record->was_accepted = false;
	if (endpoint_has_exited(outbound->endpoint) && takes_messages(outbound) &&
	    source_refresh(&outbound->source) &&
	    confirmed_of(outbound) == source_tail(&outbound->source))
		close_slot(outbound, CLOSING_RETIRE);
	review(outbound);
}

void outbounds_fill_host(struct stream_host *host)
{
	host->out_queued = on_queued;
	host->out_accepted = on_accepted;
	host->out_bytes = on_bytes;
	host->out_need = on_need;
	host->out_confirmed = on_confirmed;
	host->out_ended = on_ended;
	host->out_closed = on_closed;
}

static enum flow_wait wait_of(const struct outbound *outbound, const struct flow_view *view)
{
	static const enum flow_wait waits[] = { [WAITS_FOR_NOTHING] = FLOW_MOVING,
						[WAITS_FOR_NODE] = FLOW_WAITS_FOR_NODE,
						[WAITS_FOR_PORT] = FLOW_WAITS_FOR_PORT,
						[WAITS_FOR_CREDIT] = FLOW_WAITS_FOR_RECEIVER,
						[WAITS_FOR_NETWORK] = FLOW_WAITS_FOR_NETWORK };
	const struct inbound *inbound =
		inbound_find_local(outbound->all->inbounds, outbound->record->flow_id);
	bool is_starved =
		view->box_bytes ? box_is_starved(&outbound->box) : pool_is_starved(outbound);
	enum flow_wait wait = view->backlog ? FLOW_MOVING : FLOW_IDLE;

	if (view->error)
		return FLOW_FAILED;
	if (view->unconfirmed && outbound->stream && !outbound->stream_closing)
		wait = waits[outbound->ops->wait(outbound->stream)];
	else if (view->backlog >= FLOW_STALL_BYTES)
		wait = FLOW_WAITS_FOR_RECEIVER;
	if ((inbound && inbound_view(inbound).wait == FLOW_WAITS_FOR_QUOTA) ||
	    (wait <= FLOW_MOVING && is_starved))
		return FLOW_WAITS_FOR_QUOTA;
	return wait;
}

bool outbound_view(const struct outbound *outbound, struct flow_view *view)
{
	const struct outbound_record *record = outbound->record;
	uint64_t tail = load_relaxed(&outbound->slot->queue.tail);

	*view = (struct flow_view){ .outgoing = true,
				    .node = node_of(record),
				    .port = record->to_port,
				    .box_bytes = box_size(&outbound->box),
				    .error = record->error };
	if (takes_messages(outbound))
		view->unconfirmed = MIN(tail - MIN(tail, confirmed_of(outbound)),
					endpoint_record(outbound->endpoint)->send_granted);
	view->backlog = view->unconfirmed + box_backlog(&outbound->box);
	view->wait = wait_of(outbound, view);
	return !outbound->closing;
}
