#include "daemon/report/endpoints.h"

#include "daemon/base/util.h"

static const Report__Flow__State flow_states[] = {
	[FLOW_MOVING] = REPORT__FLOW__STATE__MOVING,
	[FLOW_WAITS_FOR_NODE] = REPORT__FLOW__STATE__WAITS_FOR_NODE,
	[FLOW_WAITS_FOR_PORT] = REPORT__FLOW__STATE__WAITS_FOR_PORT,
	[FLOW_WAITS_FOR_RECEIVER] = REPORT__FLOW__STATE__WAITS_FOR_RECEIVER,
	[FLOW_WAITS_FOR_NETWORK] = REPORT__FLOW__STATE__WAITS_FOR_NETWORK,
	[FLOW_WAITS_FOR_QUOTA] = REPORT__FLOW__STATE__WAITS_FOR_QUOTA,
	[FLOW_FAILED] = REPORT__FLOW__STATE__FAILED,
};

static bool enter_endpoint(struct flow_walk *walk, const struct endpoint_view *view)
{
	struct endpoint_writer *writer = CONTAINER_OF(walk, struct endpoint_writer, walk);

	writer->count++;
	return report_may_show(writer->asker, view->uid);
}

static void add_endpoint(struct flow_walk *walk, const struct endpoint_view *view)
{
	struct endpoint_writer *writer = CONTAINER_OF(walk, struct endpoint_writer, walk);
	Report__Report part = REPORT__REPORT__INIT;
	Report__Endpoint endpoint = REPORT__ENDPOINT__INIT;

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
	report_add(writer->out, &part);
}

static void add_sender(struct endpoint_writer *writer, const struct flow_view *view)
{
	struct ip_text node = report_ip_text(&view->node);
	Report__Report part = REPORT__REPORT__INIT;
	Report__Sender sender = REPORT__SENDER__INIT;

	sender.port = writer->walk.view.port;
	sender.other_node = node.text;
	sender.other_port = view->port;
	sender.uid = view->sender_uid;
	part.n_senders = 1;
	part.senders = (Report__Sender *[]){ &sender };
	report_add(writer->out, &part);
}

static void add_flow(struct flow_walk *walk, const struct flow_view *view)
{
	struct endpoint_writer *writer = CONTAINER_OF(walk, struct endpoint_writer, walk);
	Report__Report part = REPORT__REPORT__INIT;
	Report__Flow flow = REPORT__FLOW__INIT;

	if (!view->outgoing)
		add_sender(writer, view);
	if (view->wait == FLOW_IDLE)
		return;

	struct ip_text node = report_ip_text(&view->node);
	flow.port = walk->view.port;
	flow.outgoing = view->outgoing;
	flow.other_node = node.text;
	flow.other_port = view->port;
	flow.boxed = view->box_bytes > 0;
	flow.backlog_bytes = view->backlog;
	flow.state = flow_states[view->wait];
	flow.error = view->error;
	flow.sender_uid = view->outgoing ? walk->view.uid : view->sender_uid;
	part.n_flows = 1;
	part.flows = (Report__Flow *[]){ &flow };
	report_add(writer->out, &part);
}

void endpoint_writer_begin(struct endpoint_writer *writer, struct report_writer *out, uid_t asker)
{
	*writer =
		(struct endpoint_writer){ { enter_endpoint, add_flow, add_endpoint }, out, asker };
	flow_walk_begin(&writer->walk, out->sources->endpoints);
}

bool endpoint_writer_step(struct endpoint_writer *writer)
{
	return flow_walk_step(&writer->walk);
}
