#include "tests/sim/flows.h"

#include <errno.h>

struct host {
	struct stream_host callbacks;
	struct node *node;
	TAILQ_HEAD(, flow) sending, receiving;
};

static void close_flow(struct flow *flow)
{
	flow->closing = true;
	out_stream_close(flow->out, flow->error ? ENDING_ABORTED : ENDING_CLOSED);
}

static void out_accepted(void *context, const struct stream_accept *accept)
{
	struct flow *flow = context;

	REQUIRE(flow->world, !flow->closing && accept->incarnation == flow->id);
	REQUIRE(flow->world, accept->position - flow->plan.start >= flow->confirmed);
	flow->accepted = flow->may_send = true;
	if (accept->position != flow->plan.start + flow->written)
		out_stream_extend(flow->out, flow->plan.start + flow->written);
}

static struct span out_bytes(void *context, uint64_t position)
{
	struct flow *flow = context;
	uint64_t count = position - flow->plan.start;

	REQUIRE(flow->world, flow->may_send && !flow->closing);
	REQUIRE(flow->world, count >= flow->confirmed && count < flow->written);
	return flow->plan.memory->bytes(flow, count);
}

static struct stream_need out_need(void *context, uint64_t credit)
{
	struct flow *flow = context;

	REQUIRE(flow->world, credit - flow->plan.start < flow->written && !flow->closing);
	return flow->plan.memory->need(flow, credit - flow->plan.start);
}

static void out_confirmed(void *context, uint64_t position)
{
	struct flow *flow = context;
	uint64_t count = position - flow->plan.start;

	REQUIRE(flow->world, count > flow->confirmed && count <= flow->arrived && !flow->closing);
	flow->confirmed = count;
	if (flow->plan.memory->confirm)
		flow->plan.memory->confirm(flow, count);
	if (flow->plan.renews && count == flow->written && count != flow->plan.bytes) {
		flow->may_send = false;
		out_stream_renew(flow->out);
	}
}

static void out_ended(void *context, const struct stream_verdict *verdict)
{
	struct flow *flow = context;

	REQUIRE(flow->world, !flow->closing && verdict->error);
	flow->error = verdict->error;
	close_flow(flow);
}

static void out_closed(void *context)
{
	struct flow *flow = context;

	REQUIRE(flow->world, flow->closing && flow->out);
	flow->closed = true;
	flow->out = NULL;
}

static void grant(struct flow *flow)
{
	flow->granted = flow->plan.memory->read(flow);
	if (flow->in && !flow->is_held)
		in_stream_grant(flow->in, flow->plan.start + flow->granted);
}

static void refuse(struct in_stream *stream, struct flow *flow)
{
	in_stream_end(stream, &(struct stream_verdict){ .error = ECONNRESET }, flow);
}

static void accept_flow(struct flow *flow)
{
	flow->is_held = false;
	flow->known_by = flow->plan.to->id;
	in_stream_accept(flow->in,
			 &(struct stream_accept){ flow->id, 1, flow->plan.start + flow->arrived },
			 flow);
	grant(flow);
}

static void in_offered(struct stream_host *callbacks, struct in_stream *stream,
		       const struct ip *from, uint64_t node_id, const struct stream_offer *offer)
{
	struct host *host = CONTAINER_OF(callbacks, struct host, callbacks);
	struct world *world = host->node->world;
	struct flow *flow;

	TAILQ_FOREACH(flow, &host->receiving, receiver_entry)
		if (flow->id == offer->flow_id)
			break;
	REQUIRE(world, flow && ip_equal(&offer->to, &flow->plan.address));
	REQUIRE(world, offer->position - flow->plan.start <= flow->confirmed);
	if (flow->in)
		in_stream_drop(flow->in);
	flow->in = NULL;
	if (flow->has_ended || (flow->known_by && flow->known_by != host->node->id)) {
		refuse(stream, NULL);
		return;
	}
	flow->in = stream;
	flow->sender_address = *from;
	flow->offered_ns = world->now_ns;
	flow->is_held = true;
	if (flow->plan.memory->accept)
		flow->plan.memory->accept(flow, !flow->has_met_daemon, offer->position);
	flow->has_met_daemon = true;
	if (flow->plan.accept_after_ns && !flow->known_by)
		in_stream_hold(stream, flow);
	else
		accept_flow(flow);
}

static struct span in_room(void *context, uint64_t position)
{
	struct flow *flow = context;
	uint64_t count = position - flow->plan.start;

	REQUIRE(flow->world, flow->in && !flow->has_ended);
	REQUIRE(flow->world, count >= flow->arrived && count < flow->granted);
	return flow->plan.memory->room(flow, count);
}

static void in_arrived(void *context, uint64_t position)
{
	struct flow *flow = context;
	uint64_t count = position - flow->plan.start;

	REQUIRE(flow->world, count > flow->arrived && count <= MIN(flow->granted, flow->written));
	flow->plan.memory->publish(flow, count);
	flow->arrived = count;
	flow->has_ended = flow->plan.quit_after_bytes && count >= flow->plan.quit_after_bytes;
	if (flow->has_ended)
		refuse(flow->in, flow);
	else
		grant(flow);
}

static void in_needed(void *context, const struct stream_need *need)
{
	struct flow *flow = context;

	REQUIRE(flow->world, flow->in && need->backlog_end <= flow->written);
	if (flow->plan.memory->note_need)
		flow->plan.memory->note_need(flow, need);
	grant(flow);
}

static void in_closed(void *context, enum stream_ending ending)
{
	struct flow *flow = context;

	REQUIRE(flow->world, flow->in && flow->closing);
	REQUIRE(flow->world, ending != ENDING_CLOSED || flow->arrived == flow->written);
	flow->in = NULL;
	flow->has_ended = flow->saw_close = true;
}

static void in_lost(void *context, int error)
{
	struct flow *flow = context;

	REQUIRE(flow->world, flow->in);
	flow->in = NULL;
	flow->lost_error = error;
	flow->has_ended |= error != 0;
}

static void node_met(struct stream_host *callbacks, const struct ip *ip, uint64_t node_id)
{
}

static struct host *host_of(struct node *node)
{
	struct host *host = node->state;

	if (host)
		return host;
	host = node->state = malloc(sizeof(*host));
	*host = (struct host){ { out_accepted, out_bytes, out_need, out_confirmed, out_ended,
				 out_closed, in_offered, in_room, in_arrived, in_needed, in_closed,
				 in_lost, node_met },
			       node };
	TAILQ_INIT(&host->sending);
	TAILQ_INIT(&host->receiving);
	return host;
}

static void open_stream(struct flow *flow)
{
	struct stream_offer offer = { .flow_id = flow->id,
				      .sender.uid = flow->plan.user,
				      .to = flow->plan.address,
				      .position = flow->plan.start + flow->confirmed,
				      .resumes = flow->accepted };

	flow->may_send = false;
	if (flow->plan.memory->reopen)
		flow->plan.memory->reopen(flow);
	flow->out = out_stream_open(flow->plan.from->mesh, &offer, flow);
	if (flow->closing)
		close_flow(flow);
}

/* Returns when it next has something to write. */
static uint64_t write_some(struct flow *flow, uint64_t now_ns)
{
	const struct flow_plan *plan = &flow->plan;
	uint64_t limit = MIN(flow->confirmed + 2 * plan->queue_bytes, plan->bytes ?: NEVER);

	if (plan->echoes)
		limit = MIN(limit, plan->echoes->arrived + plan->lead_bytes);
	if (flow->confirmed == plan->bytes && plan->bytes && !plan->stays_open)
		close_flow(flow);
	if (flow->written >= limit)
		return NEVER;
	if (now_ns < flow->write_ns)
		return flow->write_ns;

	uint64_t end = plan->write_bytes ? MIN(limit, flow->written + plan->write_bytes) : limit;
	flow->written = plan->memory->write(flow, end);
	flow->write_ns = now_ns + plan->write_pause_ns;
	out_stream_extend(flow->out, plan->start + flow->written);
	return flow->written >= end && flow->written < limit ? flow->write_ns : NEVER;
}

static uint64_t step(struct node *node)
{
	struct host *host = node->state;
	uint64_t now_ns = node->world->now_ns, due_ns = NEVER;
	struct flow *flow;

	TAILQ_FOREACH(flow, &host->sending, sender_entry) {
		uint64_t write_ns = flow->out && !flow->closing ? write_some(flow, now_ns) : NEVER;

		due_ns = MIN(due_ns, write_ns);
	}
	TAILQ_FOREACH(flow, &host->receiving, receiver_entry) {
		if (!flow->in || !flow->is_held)
			continue;
		if (now_ns >= flow->offered_ns + flow->plan.accept_after_ns)
			accept_flow(flow);
		else
			due_ns = MIN(due_ns, flow->offered_ns + flow->plan.accept_after_ns);
	}
	return due_ns;
}

static struct stream_host *start(struct node *node)
{
	return &host_of(node)->callbacks;
}

static void resume(struct node *node)
{
	struct flow *flow;

	TAILQ_FOREACH(flow, &host_of(node)->sending, sender_entry)
		if (!flow->closed)
			open_stream(flow);
	TAILQ_FOREACH(flow, &host_of(node)->receiving, receiver_entry)
		if (flow->known_by == node->id && !flow->has_ended)
			mesh_dial(node->mesh, &flow->sender_address);
}

static void stop(struct node *node)
{
	struct flow *flow;

	TAILQ_FOREACH(flow, &host_of(node)->sending, sender_entry)
		flow->out = NULL;
	TAILQ_FOREACH(flow, &host_of(node)->receiving, receiver_entry) {
		flow->in = NULL;
		flow->has_met_daemon = false;
	}
}

const struct program flows_program = { start, resume, stop, step };

struct flow *flow_open(struct flow_plan plan)
{
	struct flow *flow = malloc(sizeof(*flow));

	plan.memory = plan.memory ?: &ring_memory;
	plan.queue_bytes = plan.queue_bytes ?: KIB(256);
	plan.span_bytes = plan.span_bytes ?: SPAN_MAX;
	if (ip_is_none(&plan.address))
		plan.address = plan.to->ports[0].rail.info.ip;
	*flow = (struct flow){ .plan = plan,
			       .id = 1 + world_below(plan.from->world, UINT32_MAX),
			       .world = plan.from->world };
	plan.memory->open(flow);
	TAILQ_INSERT_TAIL(&host_of(plan.from)->sending, flow, sender_entry);
	TAILQ_INSERT_TAIL(&host_of(plan.to)->receiving, flow, receiver_entry);
	if (plan.from->mesh)
		open_stream(flow);
	node_wake(plan.from);
	return flow;
}

bool flow_is_complete(const struct flow *flow)
{
	return flow->confirmed == flow->plan.bytes && flow->read == flow->plan.bytes;
}

void flow_stall(struct flow *flow, bool stalled)
{
	flow->is_stalled = stalled;
	grant(flow);
	node_wake(flow->plan.to);
}

void node_reboot(struct node *node)
{
	struct flow *flow;

	node_stop(node);
	node->id = 1 + world_below(node->world, NEVER);
	TAILQ_FOREACH(flow, &host_of(node)->sending, sender_entry) {
		if (!flow->closed && !flow->error)
			flow->error = EOWNERDEAD;
		flow->closed = true;
	}
}

void flows_free(struct world *world)
{
	for (unsigned i = 0; i < world->node_count; i++)
		node_stop(&world->nodes[i]);
	for (unsigned i = 0; i < world->node_count; i++) {
		struct host *host = host_of(&world->nodes[i]);
		struct flow *flow;

		while ((flow = TAILQ_FIRST(&host->sending))) {
			TAILQ_REMOVE(&host->sending, flow, sender_entry);
			flow->plan.memory->close(flow);
			free(flow);
		}
		free(host);
	}
	world_free(world);
}
