#include "daemon/link/connect.h"
#include "daemon/link/link_view.h"
#include "daemon/link/receive.h"
#include "daemon/link/upkeep.h"

#include <errno.h>

_Static_assert((int)MESH_RAILS_MAX == GREETING_RAILS_MAX, "a greeting lists every rail");

struct mesh {
	struct rails rails;
	struct meter meter;
	struct link_table links;
	struct responder responder;
	struct handshaker handshaker;
};

static bool greet(struct responder *responder, const struct ends *ends,
		  const struct greeting *theirs, struct greeting *ours)
{
	struct mesh *mesh = CONTAINER_OF(responder, struct mesh, responder);

	return connect_greet(&mesh->links, ends, theirs, ours);
}

struct mesh *mesh_new(const struct mesh_settings *settings, struct rail *home,
		      struct stream_host *host, uint64_t node_id, struct mesh_random *random)
{
	struct mesh *mesh = calloc(1, sizeof(*mesh));

	if (!mesh)
		return NULL;
	mesh->rails.home = home;
	meter_init(&mesh->meter);
	mesh->handshaker.node_id = node_id;
	mesh->handshaker.encrypt = settings->encrypt;
	mesh->handshaker.random = random;
	responder_init(&mesh->responder, &mesh->handshaker, home, greet);
	link_table_init(&mesh->links, host, &mesh->rails, &mesh->handshaker, &mesh->meter);
	mesh_configure(mesh, settings);
	return mesh;
}

void mesh_free(struct mesh *mesh)
{
	link_table_free(&mesh->links);
	responder_expire(&mesh->responder, NEVER);
	meter_free(&mesh->meter);
	handshaker_free(&mesh->handshaker);
	free(mesh);
}

void mesh_configure(struct mesh *mesh, const struct mesh_settings *settings)
{
	link_table_configure(&mesh->links, settings);
}

int mesh_set_keys(struct mesh *mesh, const struct cluster_key *keys, size_t count)
{
	int changed = handshaker_set_keys(&mesh->handshaker, keys, count);

	if (changed <= 0)
		return changed;
	responder_expire(&mesh->responder, NEVER);
	link_table_follow_keys(&mesh->links);
	return 0;
}

int mesh_add_rail(struct mesh *mesh, struct rail *rail)
{
	if (!rails_add(&mesh->rails, rail))
		return -ENOSPC;
	responder_expire(&mesh->responder, NEVER);
	link_table_gain_rail(&mesh->links);
	return 0;
}

void mesh_remove_rail(struct mesh *mesh, struct rail *rail)
{
	int index = rails_find(&mesh->rails, rail);

	if (index < 0)
		return;
	responder_expire(&mesh->responder, NEVER);
	link_table_lose_rail(&mesh->links, index);
	rails_remove(&mesh->rails, index);
}

bool mesh_receive(struct mesh *mesh, const struct arrival *arrival, uint64_t now_ns)
{
	uint64_t received_before = mesh->rails.counters.link_packets_received;

	receive_arrival(&mesh->links, &mesh->responder, arrival, now_ns);
	return mesh->rails.counters.link_packets_received != received_before;
}

bool mesh_transmit(struct mesh *mesh, uint64_t now_ns)
{
	uint64_t sent_before = mesh->rails.counters.link_packets_sent;
	uint64_t hellos_before = mesh->handshaker.counters.link_hellos_sent;

	responder_expire(&mesh->responder, now_ns);
	upkeep_run(&mesh->links, now_ns);
	rails_flush(&mesh->rails);
	return mesh->rails.counters.link_packets_sent != sent_before ||
	       mesh->handshaker.counters.link_hellos_sent != hellos_before;
}

uint64_t mesh_deadline(const struct mesh *mesh)
{
	return MIN(upkeep_deadline(&mesh->links), responder_deadline(&mesh->responder));
}

static struct link *link_to(struct mesh *mesh, const struct ip *ip, uint64_t incarnation)
{
	return link_find_to(&mesh->links, ip, incarnation) ?: link_new(&mesh->links, ip);
}

struct out_stream *out_stream_open(struct mesh *mesh, const struct stream_offer *offer, void *flow)
{
	struct link *link = link_to(mesh, &offer->to, offer->to_incarnation);

	return link ? connect_open_stream(link, offer, flow) : NULL;
}

void mesh_dial(struct mesh *mesh, const struct ip *ip)
{
	struct link *link = link_to(mesh, ip, 0);

	if (link)
		upkeep_ask_to_dial(link);
}

int mesh_ping(struct mesh *mesh, const struct ip *ip)
{
	struct link *link = link_to(mesh, ip, 0);

	if (link)
		upkeep_ask_to_ping(link);
	return link ? 0 : -ENOMEM;
}

bool mesh_inspect_slice(const struct mesh *mesh, struct mesh_visitor *visitor)
{
	const struct bad_sources *bad_sources = &mesh->handshaker.bad_sources;

	if (visitor->peer && link_table_visit(&mesh->links, visitor))
		return true;
	for (size_t i = 0; i < bad_sources->count && visitor->bad_source; i++)
		visitor->bad_source(visitor, &bad_sources->entries[i]);
	return false;
}

#define VISIT_COUNTERS(list, from)                                                                 \
	do {                                                                                       \
		const typeof(from) *counters = &(from);                                            \
		list(COUNTER_VISIT)                                                                \
	} while (0)

void mesh_visit_counters(const struct mesh *mesh, struct counter_visitor *visitor)
{
	struct handshake_counters handshakes = mesh->handshaker.counters;

	handshakes.link_hellos_waiting = mesh->meter.waiting;
	VISIT_COUNTERS(LINK_COUNTERS, mesh->links.counters);
	VISIT_COUNTERS(HANDSHAKE_COUNTERS, handshakes);
	VISIT_COUNTERS(PATH_COUNTERS, mesh->rails.counters);
	VISIT_COUNTERS(STREAM_COUNTERS, mesh->links.stream_counters);
}
