#include "daemon/flows/flows.h"

#include "daemon/net/net.h"

#include <errno.h>

struct flows {
	struct endpoint_hooks hooks;
	struct stream_host host;
	struct flow_counters counters;
	struct loss_log losses;
	struct relay relay;
	struct boxes boxes;
	struct source_polls polls;
	struct outbounds outbounds;
	struct inbounds inbounds;
	struct watchers watchers;
	struct offers offers;
};

static void *on_open(struct endpoint_hooks *hooks, struct endpoint *endpoint)
{
	struct endpoint_flows *own = calloc(1, sizeof(*own));

	if (!own)
		return NULL;
	own->all = CONTAINER_OF(hooks, struct flows, hooks);
	sender_init(&own->sender, &own->all->outbounds, endpoint);
	receiver_init(&own->receiver, &own->all->inbounds, endpoint);
	if (!watched_init(&own->watched, &own->all->watchers, &own->sender))
		return own;
	free(own);
	return NULL;
}

static void on_bound(void *context)
{
	struct endpoint_flows *own = context;

	offers_bind(&own->all->offers, &own->admission, &own->receiver);
}

static bool on_slot_event(void *context, struct ring_event event)
{
	struct endpoint_flows *own = context;

	if (event.kind == RING_OUT_SLOT)
		return sender_take_event(&own->sender, event.slot);
	if (receiver_take_event(&own->receiver, event.slot))
		offers_admit(&own->all->offers, &own->admission, false);
	return event.slot < own->receiver.flows.slots_used;
}

static bool on_end_round(void *context)
{
	struct endpoint_flows *own = context;
	bool again = receiver_end_round(&own->receiver);

	again |= sender_end_round(&own->sender);
	return offers_admit(&own->all->offers, &own->admission, true) || again;
}

static void on_exited(void *context)
{
	struct endpoint_flows *own = context;

	offers_unbind(&own->all->offers, &own->admission);
}

static bool on_wind_up(void *context)
{
	struct endpoint_flows *own = context;

	watched_report(&own->watched);
	return sender_is_idle(&own->sender);
}

static void on_close(void *context)
{
	struct endpoint_flows *own = context;

	watched_destroy(&own->watched);
	sender_destroy(&own->sender);
	receiver_destroy(&own->receiver);
	free(own);
}

static void on_offered(struct stream_host *host, struct in_stream *stream, const struct ip *from,
		       uint64_t node_id, const struct stream_offer *offer)
{
	offer_arrive(&CONTAINER_OF(host, struct flows, host)->offers, stream, from, node_id, offer);
}

static void on_node_met(struct stream_host *host, const struct ip *ip, uint64_t node_id)
{
	inbounds_meet_node(&CONTAINER_OF(host, struct flows, host)->inbounds, ip, node_id);
}

struct flows *flows_new(const struct runtime *runtime)
{
	struct flows *flows = calloc(1, sizeof(*flows));

	if (!flows)
		return NULL;
	flows->hooks = (struct endpoint_hooks){ .open = on_open,
						.bound = on_bound,
						.slot_event = on_slot_event,
						.end_round = on_end_round,
						.exited = on_exited,
						.wind_up = on_wind_up,
						.close = on_close };
	flows->host = (struct stream_host){ .in_offered = on_offered, .node_met = on_node_met };
	outbounds_fill_host(&flows->host);
	inbounds_fill_host(&flows->host);
	offers_fill_host(&flows->host);

	relay_init(&flows->relay, &flows->host, ledger_node_id(runtime->ledger), &flows->counters);
	source_polls_init(&flows->polls, runtime->events);
	loss_log_init(&flows->losses, runtime->events, &flows->counters);
	inbounds_init(&flows->inbounds, runtime, &flows->counters, &flows->losses);
	flows->boxes = (struct boxes){ runtime, &flows->counters };
	flows->outbounds = (struct outbounds){ runtime,	      &flows->counters, &flows->relay,
					       &flows->boxes, &flows->inbounds, &flows->polls,
					       &flows->losses };
	flows->watchers = (struct watchers){ runtime, &flows->counters };
	offers_init(&flows->offers, runtime, &flows->inbounds, &flows->watchers);
	return flows;
}

void flows_free(struct flows *flows)
{
	if (!flows)
		return;
	relay_destroy(&flows->relay);
	offers_destroy(&flows->offers);
	inbounds_destroy(&flows->inbounds);
	loss_log_destroy(&flows->losses);
	free(flows);
}

static struct endpoint_flows *find_owner(const struct restore *restore, const struct slot_ref *at)
{
	struct endpoint *endpoint = endpoint_of_slot_ref(restore, at);

	return endpoint ? endpoint_context(endpoint) : NULL;
}

static int restore_outbound(void *flows, struct restore *restore, void *stored, void **object)
{
	struct outbound_record *record = stored;
	struct endpoint_flows *own = find_owner(restore, &record->at);

	return own ? outbound_restore(&own->all->outbounds, &own->sender.flows, record, object)
		   : -ENOENT;
}

static int restore_inbound(void *flows, struct restore *restore, void *stored, void **object)
{
	struct inbound_record *record = stored;
	struct endpoint_flows *own = find_owner(restore, &record->at);

	return inbound_restore(&((struct flows *)flows)->inbounds, own ? &own->receiver : NULL,
			       record);
}

static int restore_box(void *context, struct restore *restore, void *stored, void **object)
{
	struct flows *flows = context;
	struct box_record *record = stored;
	struct outbound *outbound = restore_object(restore, TABLE_OUTBOUNDS, record->outbound);
	struct inbound *inbound = inbound_find_local(&flows->inbounds, record->flow_id);

	return box_restore(&flows->boxes, restore, record,
			   outbound ? outbound_box(outbound, record->flow_id) : NULL,
			   inbound ? inbound_box(inbound) : NULL);
}

int flows_restore(struct flows *flows, struct restore *restore)
{
	int r = restore_table(restore, TABLE_OUTBOUNDS, restore_outbound, flows);

	if (!r)
		r = restore_table(restore, TABLE_INBOUNDS, restore_inbound, flows);
	return r ?: restore_table(restore, TABLE_BOXES, restore_box, flows);
}

void flows_start(struct flows *flows, struct net *net)
{
	flows->outbounds.net = net;
	watchers_dial(&flows->watchers, net_mesh(net));
	if (net_mesh(net))
		inbounds_dial(&flows->inbounds, net_mesh(net));
}

struct endpoint_hooks *flows_endpoint_hooks(struct flows *flows)
{
	return &flows->hooks;
}

struct stream_host *flows_stream_host(struct flows *flows)
{
	return &flows->host;
}

void flows_visit_counters(const struct flows *flows, struct counter_visitor *visitor)
{
	const struct flow_counters *counters = &flows->counters;

	FLOW_COUNTERS(COUNTER_VISIT)
}

bool flows_poll(struct flows *flows)
{
	bool worked = outbounds_poll(&flows->outbounds);

	worked |= offers_turn(&flows->offers);
	return relay_turn(&flows->relay) || worked;
}

bool flows_cool(struct flows *flows, bool everyone)
{
	return source_polls_cool(&flows->polls, everyone) && relay_is_idle(&flows->relay) &&
	       offers_are_idle(&flows->offers);
}
