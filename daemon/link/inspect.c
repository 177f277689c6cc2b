#include "daemon/link/link.h"

static enum path_verdict verdict_of(const struct path *path)
{
	if (path->link->wrong_version)
		return PATH_VERSION_MISMATCH;
	if (path->silent)
		return PATH_SILENT;
	if (!path->proven)
		return PATH_PROBING;
	return path->mtu.works < path->mtu.ceiling ? PATH_MTU_TOO_SMALL : PATH_REACHABLE;
}

static const char *why_unused(const struct path *path)
{
	const struct link *link = path->link;

	if (path->carries)
		return NULL;
	if (!path->route)
		return "its device has no route to the peer's";
	if (path->silent)
		return "it does not answer";
	if (path->is_udp && !link->udp_data)
		return link->mesh->settings.udp_data ? "udp is not in the peer's net.drivers"
						     : "udp is not in net.drivers";
	if (!path->proven)
		return "it is still being probed";
	if (path->dormant)
		return "the link is idle, and this device must be polled";
	if (path->is_udp && !link->lead->is_udp)
		return "another driver is preferred to kernel UDP";
	return "another path is faster, or preferred";
}

static struct path_view view_path(const struct path *path)
{
	return (struct path_view){ .rail = path->rail,
				   .local = path->local,
				   .remote = path->remote,
				   .verdict = verdict_of(path),
				   .unused = why_unused(path),
				   .packet_size = path->mtu.works,
				   .packet_max = path->mtu.ceiling,
				   .rtt_ns = rtt_measured_ns(recovery_rtt(&path->recovery)),
				   .heard_ns = path->heard_ns,
				   .packets_sent = path->packets_sent,
				   .packets_lost = path->packets_lost,
				   .bytes_sent = path->bytes_sent };
}

static struct path_view view_hello_path(const struct link *link)
{
	enum path_verdict verdict = link->is_down ? PATH_SILENT : PATH_PROBING;

	return (struct path_view){ .rail = link->mesh->home,
				   .local = link->local,
				   .remote = link->remote,
				   .verdict = link->wrong_version ? PATH_VERSION_MISMATCH : verdict,
				   .unused = "no handshake has succeeded",
				   .heard_ns = link->heard_ns };
}

static size_t view_paths(const struct link *link, struct path_view *views)
{
	const struct mesh *mesh = link->mesh;
	size_t count = 0;

	if (!link->connection)
		views[count++] = view_hello_path(link);
	for (size_t i = 0; i < link->path_count; i++)
		if (link->paths[i].rail)
			views[count++] = view_path(&link->paths[i]);
	for (size_t i = 0; i < mesh->rail_count; i++)
		if (link->unpaired[i])
			views[count++] = (struct path_view){ .rail = mesh->rails[i],
							     .local = mesh->rails[i]->info.ip,
							     .verdict = PATH_SILENT,
							     .unused = link->unpaired[i] };
	return count;
}

static bool is_pinging(const struct link *link)
{
	bool awaits = !link->connection;

	for (size_t i = 0; i < link->path_count; i++)
		awaits |= link->paths[i].awaited;
	return link->ping_asked || (link->ping_until_ns && awaits && !link->wrong_version);
}

static void visit_link(const struct link *link, struct mesh_visitor *visitor)
{
	struct path_view paths[PATHS_MAX + MESH_RAILS_MAX];
	struct out_totals sent = out_streams_totals(&link->out);
	struct peer_view view = { .ip = link->remote,

				  .state = link->is_down ? PEER_DOWN : PEER_CONNECTING,
				  .pinging = is_pinging(link),
				  .heard_ns = link->heard_ns,
				  .packets_sent = link->packets_sent,
				  .packets_resent = link->packets_lost,
				  .bytes_sent = sent.bytes_sent,
				  .bytes_received = in_streams_bytes_received(&link->in),
				  .bytes_queued = sent.bytes_queued,
				  .window_bytes = link_window_bytes(link),
				  .streams_out = out_streams_count(&link->out),
				  .streams_in = in_streams_count(&link->in),
				  .last_error = link->last_error,
				  .last_error_ns = link->last_error_ns,
				  .paths = paths,
				  .path_count = view_paths(link, paths) };

	if (link->connection) {
		view.state = link->lead->silent ? PEER_DOWN : PEER_UP;
		view.rtt_ns = view_path(link->lead).rtt_ns;
		view.key_fingerprint = link->session->seal ? link->session->fingerprint : NULL;
	}
	if (link->connection && link->lead->silent && !link->wrong_version) {
		view.last_error = "no path answers; its flows fail after net.peer_timeout";
		view.last_error_ns = link->unanswered_ns;
	}
	visitor->peer(visitor, &view);
}

void mesh_inspect(const struct mesh *mesh, struct mesh_visitor *visitor)
{
	for (size_t i = 0; i < mesh->timers.count && visitor->peer; i++)
		visit_link(link_of_timer(mesh->timers.heap[i]), visitor);
	for (size_t i = 0; i < mesh->bad_sources.count && visitor->bad_source; i++)
		visitor->bad_source(visitor, &mesh->bad_sources.entries[i]);
}
