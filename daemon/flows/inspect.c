#include "daemon/flows/inspect.h"

#include "daemon/base/log.h"
#include "daemon/flows/flows.h"

#include <inttypes.h>

struct endpoint_sum {
	struct flow_visitor visitor;
	struct endpoint_view view;
};

struct backlog_sum {
	struct flow_visitor visitor;
	bool log_flows;
	uint16_t port;
	uint64_t bytes;
};

static void visit_flows(const struct endpoint *endpoint, struct flow_visitor *visitor)
{
	const struct endpoint_flows *own = endpoint_context(endpoint);
	const struct outbound *outbound;
	const struct inbound *inbound;
	struct flow_view view;

	FLOW_TABLE_FOREACH(outbound, &own->sender.flows)
		if (outbound_view(outbound, &view))
			visitor->flow(visitor, &view);
	FLOW_TABLE_FOREACH(inbound, &own->receiver.flows) {
		view = inbound_view(inbound);
		visitor->flow(visitor, &view);
	}
}

static void add_to_endpoint(struct flow_visitor *visitor, const struct flow_view *flow)
{
	struct endpoint_view *view = &CONTAINER_OF(visitor, struct endpoint_sum, visitor)->view;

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
}

void inspect_flows(const struct endpoints *endpoints, struct flow_visitor *visitor)
{
	for (struct endpoint *at = NULL; (at = endpoints_next(endpoints, at));) {
		const struct endpoint_record *record = endpoint_record(at);
		struct endpoint_sum sum = { .visitor.flow = add_to_endpoint,
					    .view = { .port = record->port,
						      .pid = (pid_t)record->pid,
						      .uid = record->uid,
						      .exited = endpoint_has_exited(at),
						      .memory = segment_memory_charged(
							      endpoint_memory(at)) } };

		visit_flows(at, &sum.visitor);
		if (visitor->endpoint(visitor, &sum.view))
			visit_flows(at, visitor);
	}
}

static void add_to_backlog(struct flow_visitor *visitor, const struct flow_view *flow)
{
	struct backlog_sum *sum = CONTAINER_OF(visitor, struct backlog_sum, visitor);

	sum->bytes += flow->unconfirmed;
	if (flow->unconfirmed && sum->log_flows)
		log_warning("undelivered: %" PRIu64 " bytes from port %u to %s port %u",
			    flow->unconfirmed, sum->port,
			    ip_is_none(&flow->node) ? "local" : ip_format(&flow->node).text,
			    flow->port);
}

uint64_t inspect_backlog(const struct endpoints *endpoints, bool log_flows)
{
	struct backlog_sum sum = { .visitor.flow = add_to_backlog, .log_flows = log_flows };

	for (struct endpoint *at = NULL; (at = endpoints_next(endpoints, at));) {
		sum.port = endpoint_record(at)->port;
		visit_flows(at, &sum.visitor);
	}
	return sum.bytes;
}
