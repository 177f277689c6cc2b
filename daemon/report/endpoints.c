#include "daemon/base/util.h"
#include "daemon/clients.h"
#include "daemon/flows/inspect.h"
#include "daemon/report/draft.h"

struct endpoint_writer {
	struct flow_visitor visitor;
	struct draft *draft;
	uid_t asker;
	bool sees_all;
	uint16_t port; /* of the endpoint whose flows come next */
	uint32_t count;
};

static const Report__Flow__State flow_states[] = {
	[FLOW_MOVING] = REPORT__FLOW__STATE__MOVING,
	[FLOW_WAITS_FOR_NODE] = REPORT__FLOW__STATE__WAITS_FOR_NODE,
	[FLOW_WAITS_FOR_PORT] = REPORT__FLOW__STATE__WAITS_FOR_PORT,
	[FLOW_WAITS_FOR_RECEIVER] = REPORT__FLOW__STATE__WAITS_FOR_RECEIVER,
	[FLOW_WAITS_FOR_NETWORK] = REPORT__FLOW__STATE__WAITS_FOR_NETWORK,
	[FLOW_WAITS_FOR_QUOTA] = REPORT__FLOW__STATE__WAITS_FOR_QUOTA,
	[FLOW_FAILED] = REPORT__FLOW__STATE__FAILED,
};

static bool add_endpoint(struct flow_visitor *visitor, const struct endpoint_view *view)
{
	struct endpoint_writer *writer = CONTAINER_OF(visitor, struct endpoint_writer, visitor);
	Report__Report part = REPORT__REPORT__INIT;
	Report__Endpoint endpoint = REPORT__ENDPOINT__INIT;

	writer->count++;
	if (!writer->sees_all && view->uid != writer->asker)
		return false;
	writer->port = view->port;
	endpoint.port = view->port;
	endpoint.pid = view->pid;
	endpoint.uid = view->uid;
	endpoint.exited = view->exited;
	endpoint.out_flows = view->out_flows;
	endpoint.in_flows = view->in_flows;
	endpoint.out_boxes = view->out_boxes;
	endpoint.in_boxes = view->in_boxes;
	endpoint.out_backlog_bytes = view->out_backlog;
	endpoint.in_backlog_bytes = view->in_backlog;
	endpoint.memory_bytes = view->memory;
	part.n_endpoints = 1;
	part.endpoints = (Report__Endpoint *[]){ &endpoint };
	draft_add(writer->draft, &part);
	return true;
}

static void add_flow(struct flow_visitor *visitor, const struct flow_view *view)
{
	struct endpoint_writer *writer = CONTAINER_OF(visitor, struct endpoint_writer, visitor);
	Report__Report part = REPORT__REPORT__INIT;
	Report__Flow flow = REPORT__FLOW__INIT;

	if (view->wait == FLOW_IDLE)
		return;

	struct ip_text node = draft_ip_text(&view->node);
	flow.port = writer->port;
	flow.outgoing = view->outgoing;
	flow.other_node = node.text;
	flow.other_port = view->port;
	flow.boxed = view->box_bytes > 0;
	flow.backlog_bytes = view->backlog;
	flow.state = flow_states[view->wait];
	flow.error = view->error;
	part.n_flows = 1;
	part.flows = (Report__Flow *[]){ &flow };
	draft_add(writer->draft, &part);
}

uint32_t draft_add_endpoints(struct draft *draft, uid_t uid)
{
	struct endpoint_writer writer = {
		.visitor = { add_endpoint, add_flow },
		.draft = draft,
		.asker = uid,
		.sees_all = uid == 0 || uid == geteuid(),
	};

	inspect_flows(clients_endpoints(draft->sources->clients), &writer.visitor);
	return writer.count;
}
