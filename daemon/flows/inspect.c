#include "daemon/flows/inspect.h"

#include "daemon/base/log.h"
#include "daemon/flows/flows.h"

#include <inttypes.h>

enum { VISITS_PER_STEP = 256 };

static bool enter(struct flow_walk *walk, struct endpoint *endpoint)
{
	const struct endpoint_record *record = endpoint_record(endpoint);

	walk->incarnation = record->incarnation;
	walk->out_slot = walk->in_slot = 0;
	walk->view = (struct endpoint_view){
		.port = record->port,
		.pid = (pid_t)record->pid,
		.uid = record->uid,
		.exited = endpoint_has_exited(endpoint),
		.memory = segment_memory_charged(endpoint_memory(endpoint)),
	};
	return walk->enter(walk, &walk->view);
}

static void visit_flow(struct flow_walk *walk, const struct flow_view *flow)
{
	struct endpoint_view *view = &walk->view;

	if (flow->outgoing) {
		view->out_flows++;
		view->out_boxes += flow->box_bytes > 0;
		view->out_backlog += flow->backlog;
		view->memory += flow->box_bytes;
	} else {
		view->in_flows++;
		view->in_boxes += flow->box_bytes > 0;
		view->in_backlog += flow->backlog;
	}
	walk->flow(walk, flow);
}

/* Returns false once the endpoint is done. */
static bool visit_next(struct flow_walk *walk, struct endpoint *endpoint)
{
	const struct endpoint_flows *own = endpoint_context(endpoint);
	const struct outbound *outbound;
	const struct inbound *inbound;
	struct flow_view view;

	if (walk->incarnation != endpoint_record(endpoint)->incarnation)
		return enter(walk, endpoint);
	if ((outbound = flow_table_next(&own->sender.flows, &walk->out_slot))) {
		if (outbound_view(outbound, &view))
			visit_flow(walk, &view);
	} else if ((inbound = flow_table_next(&own->receiver.flows, &walk->in_slot))) {
		view = inbound_view(inbound);
		visit_flow(walk, &view);
	} else {
		walk->leave(walk, &walk->view);
		return false;
	}
	return true;
}

void flow_walk_begin(struct flow_walk *walk, struct endpoints *endpoints)
{
	walk->endpoints = endpoints;
	walk->incarnation = 0;
	*endpoints_cursor(endpoints) = endpoints_next(endpoints, NULL);
}

bool flow_walk_step(struct flow_walk *walk)
{
	struct endpoint **cursor = endpoints_cursor(walk->endpoints);

	for (int i = 0; i < VISITS_PER_STEP && *cursor; i++)
		if (!visit_next(walk, *cursor))
			*cursor = endpoints_next(walk->endpoints, *cursor);
	return *cursor;
}

uint64_t inspect_backlog(const struct endpoints *endpoints, bool log_flows)
{
	const struct outbound *outbound;
	struct flow_view flow;
	uint64_t bytes = 0;

	for (struct endpoint *at = NULL; (at = endpoints_next(endpoints, at));) {
		const struct endpoint_flows *own = endpoint_context(at);

		FLOW_TABLE_FOREACH(outbound, &own->sender.flows) {
			if (!outbound_view(outbound, &flow) || !flow.unconfirmed)
				continue;
			bytes += flow.unconfirmed;
			if (log_flows)
				log_warning("undelivered: %" PRIu64
					    " bytes from port %u to %s port %u",
					    flow.unconfirmed, endpoint_record(at)->port,
					    ip_format_node(&flow.node).text, flow.port);
		}
	}
	return bytes;
}
