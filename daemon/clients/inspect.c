#include "daemon/clients/inspect.h"

#include "daemon/base/log.h"
#include "daemon/clients/box_grant.h"
#include "daemon/clients/client.h"
#include "daemon/clients/inbound.h"
#include "daemon/clients/outbound.h"

#include <inttypes.h>

/* Below this, a box's backlog is just messages in passing. */
#define BOX_STALL_BYTES KIB(256)

#define CLIENT_GAUGES(X)                                                                           \
	X(endpoints, GAUGE, "Endpoints, with those that have exited and are still sending")        \
	X(flows_out, GAUGE, "Flows that clients send on")                                          \
	X(flows_in, GAUGE, "Flows that clients receive")                                           \
	X(fast_boxes, GAUGE, "Fast boxes in use")                                                  \
	X(pool_send_bytes, GAUGE, "Memory granted for sending, with fast boxes")                   \
	X(pool_receive_bytes, GAUGE, "Memory granted for receiving")                               \
	X(relayed_bytes, TOTAL, "Bytes that the daemon copied between local clients")

struct client_gauges {
	CLIENT_GAUGES(COUNTER_FIELD)
};

static uint64_t unconfirmed(const struct outbound *outbound)
{
	uint64_t tail = load_relaxed(&outbound->slot->queue.tail);
	uint64_t backlog = tail - MIN(tail, outbound_confirmed(outbound));

	return outbound_takes_messages(outbound)
		       ? MIN(backlog, outbound->client->record->send_granted)
		       : 0;
}

static bool receiver_is_starved(const struct outbound *outbound)
{
	const struct inbound *inbound =
		inbound_find_local(outbound->client->clients, outbound->record->flow_id);

	return outbound->record->is_local && inbound && inbound->sink.starved;
}

static enum flow_wait wait_of(const struct outbound *outbound, uint64_t backlog)
{
	static const enum flow_wait waits[] = { [WAITS_FOR_NOTHING] = FLOW_MOVING,
						[WAITS_FOR_NODE] = FLOW_WAITS_FOR_NODE,
						[WAITS_FOR_PORT] = FLOW_WAITS_FOR_PORT,
						[WAITS_FOR_CREDIT] = FLOW_WAITS_FOR_RECEIVER,
						[WAITS_FOR_NETWORK] = FLOW_WAITS_FOR_NETWORK };
	const struct lease *lease =
		outbound->box ? &outbound->box->lease : &outbound->client->lease;
	enum flow_wait wait = backlog ? FLOW_MOVING : FLOW_IDLE;

	if (outbound->record->error)
		return FLOW_FAILED;
	if (unconfirmed(outbound) && outbound->stream && !outbound->stream_closing)
		wait = waits[outbound->carrier->wait(outbound->stream)];
	else if (backlog >= BOX_STALL_BYTES)
		wait = FLOW_WAITS_FOR_RECEIVER;
	if (receiver_is_starved(outbound) ||
	    (wait <= FLOW_MOVING && lease->grant && load_relaxed(&lease->grant->starved)))
		return FLOW_WAITS_FOR_QUOTA;
	return wait;
}

static struct flow_view view_outbound(const struct outbound *outbound)
{
	const struct outbound_record *record = outbound->record;
	uint64_t backlog = unconfirmed(outbound) + (outbound->box ? box_backlog(outbound->box) : 0);

	return (struct flow_view){ .outgoing = true,
				   .node = record->is_local ? (struct ip){ { 0 } } : record->to,
				   .port = record->to_port,
				   .boxed = outbound->box,
				   .backlog = backlog,
				   .wait = wait_of(outbound, backlog),
				   .error = record->error };
}

static struct flow_view view_inbound(const struct inbound *inbound)
{
	const struct sink *sink = &inbound->sink;
	struct flow_view view = { .node = inbound->record->from,
				  .port = inbound->record->from_port,
				  .boxed = inbound->box,
				  .backlog = sink_published(sink) - sink_consumed(sink) };

	view.backlog += inbound->box ? box_backlog(inbound->box) : 0;
	if (sink->starved)
		view.wait = FLOW_WAITS_FOR_QUOTA;
	else if (view.backlog >= BOX_STALL_BYTES)
		view.wait = FLOW_WAITS_FOR_RECEIVER;
	else if (LISTED(inbound, in_detached))
		view.wait = FLOW_WAITS_FOR_NODE;
	else
		view.wait = view.backlog ? FLOW_MOVING : FLOW_IDLE;
	return view;
}

static struct endpoint_view view_client(const struct client *client)
{
	const struct client_record *record = client->record;
	const struct outbound *outbound;
	const struct inbound *inbound;
	struct endpoint_view view = { .port = record->port,
				      .pid = (pid_t)record->pid,
				      .uid = record->uid,
				      .exited = client_has_exited(client),
				      .out_boxes = client->out_boxes,
				      .in_boxes = client->in_boxes,
				      .memory = record->send_granted };

	if (!view.exited)
		view.memory += record->small_granted + record->large_granted;
	TAILQ_FOREACH(outbound, &client->outbounds, in_client) {
		view.out_flows += !outbound->closing;
		view.out_backlog += view_outbound(outbound).backlog;
		view.memory += outbound->box ? outbound->box->record->granted : 0;
	}
	TAILQ_FOREACH(inbound, &client->inbounds, in_client) {
		view.in_flows++;
		view.in_backlog += view_inbound(inbound).backlog;
	}
	return view;
}

static void visit_flows(const struct client *client, struct clients_visitor *visitor)
{
	const struct outbound *outbound;
	const struct inbound *inbound;
	struct flow_view view;

	TAILQ_FOREACH(outbound, &client->outbounds, in_client) {
		view = view_outbound(outbound);
		if (!outbound->closing)
			visitor->flow(visitor, &view);
	}
	TAILQ_FOREACH(inbound, &client->inbounds, in_client) {
		view = view_inbound(inbound);
		visitor->flow(visitor, &view);
	}
}

void clients_visit(const struct clients *clients, struct clients_visitor *visitor)
{
	const struct client *client;

	TAILQ_FOREACH(client, &clients->all, in_all) {
		struct endpoint_view view = view_client(client);

		if (visitor->endpoint(visitor, &view))
			visit_flows(client, visitor);
	}
}

uint64_t clients_backlog(const struct clients *clients, bool log_flows)
{
	const struct outbound *outbound;
	const struct client *client;
	uint64_t total = 0;

	TAILQ_FOREACH(client, &clients->all, in_all) {
		TAILQ_FOREACH(outbound, &client->outbounds, in_client) {
			const struct outbound_record *record = outbound->record;
			uint64_t backlog = unconfirmed(outbound);

			total += backlog;
			if (backlog && log_flows)
				log_warning(
					"undelivered: %" PRIu64 " bytes from port %u to %s port %u",
					backlog, client->record->port,
					record->is_local ? "local" : ip_format(&record->to).text,
					record->to_port);
		}
	}
	return total;
}

static void visit_gauges(const struct clients *clients, struct counter_visitor *visitor)
{
	struct client_gauges gauges = { .relayed_bytes = clients->relay.bytes },
			     *counters = &gauges;
	const struct box_grant *box;

	for (const struct user *user = clients->users; user; user = user->hh.next) {
		gauges.endpoints += user->endpoints;
		gauges.flows_out += user->out_flows;
		gauges.flows_in += user->in_flows;
		gauges.pool_send_bytes += user->send_bytes;
		gauges.pool_receive_bytes += user->receive_bytes;
	}
	TAILQ_FOREACH(box, &clients->boxes, in_all)
		gauges.fast_boxes++;
	CLIENT_GAUGES(COUNTER_VISIT)
}

void clients_visit_counters(const struct clients *clients, struct counter_visitor *visitor)
{
	const struct client_counters *counters = &clients->counters;

	CLIENT_COUNTERS(COUNTER_VISIT)
	visit_gauges(clients, visitor);
}
