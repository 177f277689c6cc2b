#include "daemon/link/link_view.h"
#include "daemon/link/connect.h"

enum { LINKS_PER_SLICE = 64 };

static bool is_pinging(const struct link *link)
{
	return link->ping_asked || (link->ping_until_ns && !link->wrong_version &&
				    (!link->connection || connection_is_probing(link->connection)));
}

static void view_connection(const struct link *link, struct peer_view *view)
{
	const struct connection *connection = link->connection;
	bool is_narrow = connect_finds_mtu_too_small(link);

	view->state = connection_is_silent(connection) || is_narrow ? PEER_DOWN : PEER_UP;
	view->rtt_ns = rtt_measured_ns(connection_rtt(connection));
	connection_add_totals(connection, &view->totals);
	view->key_fingerprint = connection->session->seal ? connection->session->fingerprint : NULL;
	if (view->state == PEER_UP || link->wrong_version)
		return;
	view->last_error = is_narrow ? MTU_TOO_SMALL
				     : "no path answers; its flows fail after net.peer_timeout";
	view->last_error_ns = connection->unanswered_ns;
}

static void visit_link(const struct link *link, struct mesh_visitor *visitor)
{
	struct out_totals sent = out_streams_totals(&link->out);
	struct path_view paths[CONNECTION_VIEWS_MAX];
	struct peer_view view = { .ip = link->remote,
				  .state = link->is_down ? PEER_DOWN : PEER_CONNECTING,
				  .has_answered = link_heard_ns(link) || link->wrong_version,
				  .pinging = is_pinging(link),
				  .heard_ns = link_heard_ns(link),
				  .totals = link->totals,
				  .handshakes = link->handshakes,
				  .bytes_sent = sent.bytes_sent,
				  .bytes_received = in_streams_bytes_received(&link->in),
				  .bytes_queued = sent.bytes_queued,
				  .window_bytes = link_window_bytes(link),
				  .streams_out = out_streams_count(&link->out),
				  .streams_in = in_streams_count(&link->in),
				  .last_error = link->last_error,
				  .last_error_ns = link->last_error_ns,
				  .paths = paths,
				  .path_count = 1 };

	paths[0] = (struct path_view){ .rail = link->table->rails->home,
				       .local = link->local,
				       .remote = link->remote,
				       .verdict = link->is_down ? PATH_SILENT : PATH_PROBING,
				       .unused = "no handshake has succeeded",
				       .heard_ns = link->heard_ns };
	if (link->connection) {
		view.path_count = connection_view(link->connection, paths);
		view_connection(link, &view);
	}
	for (size_t i = 0; i < view.path_count && link->wrong_version; i++)
		paths[i].verdict = PATH_VERSION_MISMATCH;
	visitor->peer(visitor, &view);
}

bool link_table_visit(const struct link_table *table, struct mesh_visitor *visitor)
{
	const struct link *link;

	for (size_t count = 0; visitor->cursor < LINK_BUCKETS && count < LINKS_PER_SLICE;
	     visitor->cursor++) {
		LIST_FOREACH(link, &table->by_ip[visitor->cursor], ip_entry) {
			visit_link(link, visitor);
			count++;
		}
	}
	return visitor->cursor < LINK_BUCKETS;
}
