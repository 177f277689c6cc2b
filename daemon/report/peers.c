#include "daemon/report/peers.h"

#include "daemon/base/util.h"
#include "daemon/net/net.h"

#include <errno.h>

struct path_entry {
	Report__Path path;
	struct ip_text local, remote;
};

static const Report__Peer__State peer_states[] = {
	[PEER_CONNECTING] = REPORT__PEER__STATE__CONNECTING,
	[PEER_UP] = REPORT__PEER__STATE__UP,
	[PEER_DOWN] = REPORT__PEER__STATE__DOWN,
};

static const Report__Path__Verdict verdicts[] = {
	[PATH_PROBING] = REPORT__PATH__VERDICT__PROBING,
	[PATH_REACHABLE] = REPORT__PATH__VERDICT__REACHABLE,
	[PATH_MTU_TOO_SMALL] = REPORT__PATH__VERDICT__MTU_TOO_SMALL,
	[PATH_SILENT] = REPORT__PATH__VERDICT__SILENT,
	[PATH_VERSION_MISMATCH] = REPORT__PATH__VERDICT__VERSION_MISMATCH,
};

static const char *driver_name(enum rail_kind kind)
{
	if (kind == RAIL_UDP)
		return "udp";
	return kind == RAIL_DAPL ? "dapl" : "fabric";
}

static Report__Path *describe_path(struct path_entry *entry, const struct report_writer *out,
				   const struct path_view *view)
{
	Report__Path *path = &entry->path;

	report__path__init(path);
	entry->local = report_ip_text(&view->local);
	entry->remote = report_ip_text(&view->remote);
	path->driver = report_text(driver_name(view->rail->info.kind));
	path->device = report_text(view->rail->name);
	path->local = entry->local.text;
	path->remote = entry->remote.text;
	path->verdict = verdicts[view->verdict];
	path->unused = report_text(view->unused);
	path->packet_size = view->packet_size;
	path->packet_max = view->packet_max;
	path->rtt_ns = view->rtt_ns;
	path->heard_ago_ns = report_age_ns(out, view->heard_ns);
	path->packets_sent = view->packets_sent;
	path->packets_lost = view->packets_lost;
	path->bytes_sent = view->bytes_sent;
	return path;
}

static void describe_peer(Report__Peer *peer, const struct report_writer *out,
			  const struct peer_view *view)
{
	peer->state = peer_states[view->state];
	peer->pinging = view->pinging;
	peer->rtt_ns = view->rtt_ns;
	peer->heard_ago_ns = report_age_ns(out, view->heard_ns);
	peer->packets_sent = view->totals.packets_sent;
	peer->packets_resent = view->totals.packets_lost;
	peer->packets_received = view->totals.packets_received;
	peer->duplicates = view->totals.duplicates;
	peer->tail_probes = view->totals.tail_probes;
	peer->paths_lost = view->totals.paths_lost;
	peer->handshakes = view->handshakes;
	peer->has_answered = view->has_answered;
	peer->bytes_sent = view->bytes_sent;
	peer->bytes_received = view->bytes_received;
	peer->bytes_queued = view->bytes_queued;
	peer->window_bytes = view->window_bytes;
	peer->out_flows = view->streams_out;
	peer->in_flows = view->streams_in;
	peer->last_error = report_text(view->last_error);
	peer->last_error_ago_ns = report_age_ns(out, view->last_error_ns);
	peer->key = report_text(view->key_fingerprint);
}

static void add_peer(struct mesh_visitor *visitor, const struct peer_view *view)
{
	struct peer_writer *writer = CONTAINER_OF(visitor, struct peer_writer, visitor);

	if (!ip_is_none(&writer->only) && !ip_equal(&writer->only, &view->ip))
		return;

	AUTO_FREE struct path_entry *entries = calloc(view->path_count + 1, sizeof(*entries));
	AUTO_FREE Report__Path **paths = calloc(view->path_count + 1, sizeof(Report__Path *));
	struct ip_text address = ip_format(&view->ip);
	Report__Report part = REPORT__REPORT__INIT;
	Report__Peer peer = REPORT__PEER__INIT;

	if (!entries || !paths) {
		writer->out->error = -ENOMEM;
		return;
	}
	for (size_t i = 0; i < view->path_count; i++)
		paths[i] = describe_path(&entries[i], writer->out, &view->paths[i]);
	describe_peer(&peer, writer->out, view);
	peer.address = address.text;
	peer.n_paths = view->path_count;
	peer.paths = paths;
	part.n_peers = 1;
	part.peers = (Report__Peer *[]){ &peer };
	report_add(writer->out, &part);
}

static void add_bad_source(struct mesh_visitor *visitor, const struct bad_source_view *view)
{
	struct peer_writer *writer = CONTAINER_OF(visitor, struct peer_writer, visitor);
	struct ip_text address = ip_format(&view->ip);
	Report__Report part = REPORT__REPORT__INIT;
	Report__BadSource source = REPORT__BAD_SOURCE__INIT;

	if (!ip_is_none(&writer->only) && !ip_equal(&writer->only, &view->ip))
		return;
	source.address = address.text;
	source.packets = view->packets;
	source.last_ago_ns = report_age_ns(writer->out, view->last_ns);
	source.cause = report_text(view->cause);
	part.n_bad_sources = 1;
	part.bad_sources = (Report__BadSource *[]){ &source };
	report_add(writer->out, &part);
}

void peer_writer_begin(struct peer_writer *writer, struct report_writer *out, struct ip only)
{
	*writer = (struct peer_writer){ { add_peer, add_bad_source }, out, only };
}

bool peer_writer_step(struct peer_writer *writer)
{
	const struct mesh *mesh = net_mesh(writer->out->sources->net);

	return mesh && mesh_inspect_slice(mesh, &writer->visitor);
}
