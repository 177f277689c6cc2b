#include "daemon/link/link.h"
#include "daemon/base/log.h"
#include "daemon/link/handshake/initiator.h"

/* The least that holds a full ACK and some data. */
enum { PACKET_SIZE_MIN = 576 };

static size_t bucket_of(uint64_t key)
{
	return (key * UINT64_C(0x9e3779b97f4a7c15) >> 40) % BUCKETS;
}

static size_t bucket_of_ip(const struct ip *ip)
{
	return bucket_of(be64toh(wire_load(ip->bytes, 8) ^ wire_load(ip->bytes + 8, 8)));
}

struct link *link_find(const struct mesh *mesh, const struct ip *local, const struct ip *remote)
{
	struct link *link, *best = NULL;

	LIST_FOREACH(link, &mesh->links_by_ip[bucket_of_ip(remote)], ip_entry) {
		bool matches = ip_is_none(local) || ip_is_none(&link->local) ||
			       ip_equal(&link->local, local);

		if (matches && ip_equal(&link->remote, remote) &&
		    (!best || link->heard_ns > best->heard_ns))
			best = link;
	}
	return best;
}

struct link *link_find_sibling(const struct link *link)
{
	struct link *other;

	LIST_FOREACH(other, &link->mesh->links_by_ip[bucket_of_ip(&link->remote)], ip_entry)
		if (other != link && ip_equal(&other->remote, &link->remote))
			break;
	return other;
}

struct link *link_find_connection(const struct mesh *mesh, uint64_t node_id, uint64_t connection)
{
	struct link *link;

	LIST_FOREACH(link, &mesh->links_by_node[bucket_of(node_id)], node_entry)
		if (link->node_id == node_id && link->connection == connection)
			break;
	return link;
}

static uint64_t sum_over_paths(const struct link *link,
			       uint64_t (*bytes_of)(const struct recovery *recovery))
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < link->path_count; i++)
		if (link->paths[i].carries)
			bytes += bytes_of(&link->paths[i].recovery);
	return bytes;
}

static void wake_for_streams(struct streams_owner *owner)
{
	link_touch(CONTAINER_OF(owner, struct link, streams_owner));
}

static uint64_t window_for_streams(const struct streams_owner *owner)
{
	return link_window_bytes(CONTAINER_OF(owner, struct link, streams_owner));
}

static uint64_t pipe_for_streams(const struct streams_owner *owner)
{
	return sum_over_paths(CONTAINER_OF(owner, struct link, streams_owner), recovery_pipe_bytes);
}

struct link *link_get(struct mesh *mesh, const struct ip *local, const struct ip *remote)
{
	struct link *link = link_find(mesh, local, remote);

	if (link)
		return link;
	link = calloc(1, sizeof(*link));
	if (!link || !timers_add(&mesh->timers, &link->timer)) {
		free(link);
		return NULL;
	}
	link->mesh = mesh;
	link->local = *local;
	link->remote = *remote;
	link->streams_owner =
		(struct streams_owner){ mesh->host, &mesh->stream_counters, wake_for_streams,
					window_for_streams, pipe_for_streams };
	out_streams_init(&link->out, &link->streams_owner);
	in_streams_init(&link->in, &link->streams_owner);
	LIST_INSERT_HEAD(&mesh->links_by_ip[bucket_of_ip(remote)], link, ip_entry);
	mesh->counters.links++;
	link_touch(link);
	return link;
}

void link_free(struct link *link)
{
	struct mesh *mesh = link->mesh;

	link_end_connection(link, LOSE_SILENTLY);
	out_streams_free(&link->out);
	link_untouch(link);
	timers_remove(&mesh->timers, &link->timer);
	LIST_REMOVE(link, ip_entry);
	mesh->counters.links--;
	free(link);
}

static void close_route(struct route **route)
{
	if (*route)
		(*route)->rail->ops->route_close(*route);
	*route = NULL;
}

void link_end_connection(struct link *link, int error)
{
	hello_cancel(link);
	for (size_t i = 0; i < link->path_count; i++) {
		recovery_shrink(&link->paths[i].recovery, true);
		if (i)
			close_route(&link->paths[i].route);
	}
	close_route(&link->route);
	free(link->paths);
	session_free(link->session);
	session_free(link->old_session);
	link->session = link->old_session = NULL;
	link->paths = link->lead = NULL;
	link->path_count = link->next_path = 0;
	link->stranded_ns = 0;
	link->wants_keys = link->wants_connection = link->has_heard = false;
	memset(link->unpaired, 0, sizeof(link->unpaired));
	if (!link->connection)
		return;
	LIST_REMOVE(link, node_entry);
	link->connection = 0;
	out_streams_rewind(&link->out);
	in_streams_lose(&link->in, error);
}

static struct rail_info info_of(const struct greeting_rail *rail)
{
	struct rail_info info = { .kind = rail->kind,
				  .prefix_bits = rail->prefix_bits,
				  .speed_mbps = rail->speed_mbps,
				  .packet_max = rail->packet_max,
				  .address_len = rail->address_len };

	memcpy(info.ip.bytes, rail->ip, IP_LEN);
	memcpy(info.address, rail->address, rail->address_len);
	return info;
}

static void open_path(struct link *link, const struct pair *pair, const struct meeting *meeting)
{
	struct mesh *mesh = link->mesh;
	struct path *path = &link->paths[link->path_count++];
	int ours = (int)pair->rails[meeting->side], theirs = (int)pair->rails[!meeting->side];
	struct rail *rail = ours == NO_RAIL ? mesh->home : mesh->rails[ours];
	uint32_t packet_max = MIN(rail->info.packet_max, PACKET_MAX);

	*path = (struct path){ .link = link,
			       .route = link->route,
			       .id = pair->id,
			       .is_udp = rail->info.kind == RAIL_UDP,
			       .rank = pair->rank,
			       .rail = rail,
			       .local = link->local,
			       .remote = link->remote };
	if (pair->id) {
		struct rail_info remote = info_of(&meeting->theirs->rails[theirs]);

		path->route = rail->ops->route_open(rail, &remote);
		path->polled = rail->wait_fd < 0 || meeting->theirs->rails[theirs].polled;
		path->local = rail->info.ip;
		path->remote = remote.ip;
	}
	if (theirs != NO_RAIL)
		packet_max = MIN(packet_max, meeting->theirs->rails[theirs].packet_max);
	if (path->route && path->route->packet_max)
		packet_max = MIN(packet_max, path->route->packet_max);
	if (packet_max < PACKET_SIZE_MIN && pair->id)
		close_route(&path->route);
	path_start(path,
		   &(struct recovery_origin){ meeting->ours->first_number,
					      meeting->theirs->first_number,
					      meeting->rtt_guess_ns },
		   MAX(packet_max, PACKET_SIZE_MIN));
	path->awaited = path->route;
}

static bool open_paths(struct link *link, const struct meeting *meeting)
{
	struct rail *home = link->mesh->home;
	struct pairing_end ends[2];
	struct pairing pairing;

	ends[meeting->side] = (struct pairing_end){ meeting->ours, link->local };
	ends[!meeting->side] = (struct pairing_end){ meeting->theirs, link->remote };
	pairing_solve(&pairing, ends);
	link->route =
		home->ops->route_between(home, &(struct ends){ link->local, link->remote, 0 });
	link->paths = link->route ? calloc(pairing.count, sizeof(*link->paths)) : NULL;
	if (!link->paths)
		return false;
	for (size_t i = 0; i < pairing.count; i++)
		open_path(link, &pairing.pairs[i], meeting);
	memcpy(link->unpaired, pairing.unpaired[meeting->side], sizeof(link->unpaired));
	link->udp_data = meeting->ours->flags & meeting->theirs->flags & GREETING_UDP_DATA;
	link_choose_paths(link);
	return true;
}

/* If the node has restarted, our links to its other addresses are stale too. */
static void join_node(struct link *link, uint64_t node_id)
{
	struct link_list *bucket = &link->mesh->links_by_node[bucket_of(node_id)];
	struct link *other;

	LIST_FOREACH(other, bucket, node_entry) {
		if (other->node_id == node_id && link_has_streams(other)) {
			other->wants_keys = true;
			hello_hurry(other);
		}
	}
	link->node_id = node_id;
	LIST_INSERT_HEAD(bucket, link, node_entry);
}

bool link_begin_connection(struct link *link, struct session *session,
			   const struct meeting *meeting)
{
	struct mesh *mesh = link->mesh;

	link_end_connection(link, 0);
	link->local = meeting->local;
	link_touch(link);
	if (!open_paths(link, meeting)) {
		session_free(session);
		return false;
	}
	link->connection = meeting->connection;
	link->serial = ++mesh->serial;
	link->session = session;
	session->link = link;
	join_node(link, meeting->theirs->node_id);
	log_at(link->is_down ? LOG_INFO : LOG_DEBUG, "node %s is up",
	       ip_format(&link->remote).text);
	link->is_down = link->wrong_version = false;
	link->heard_ns = session->born_ns = mesh->now_ns;
	link->unanswered_ns = link->idle_ns = link->keyed_ns = link->dial_until_ns = 0;
	mesh->counters.link_handshakes++;
	mesh->host->node_met(mesh->host, &link->remote, link->node_id);
	return true;
}

void link_rekey(struct link *link, struct session *session)
{
	session_free(link->old_session);
	link->old_session = link->session;
	link->old_session_in_use = true;
	link->session = session;
	session->link = link;
	link->keyed_ns = session->born_ns = link->mesh->now_ns;
	link->mesh->counters.link_rekeys++;
	link_touch(link);
}

void link_lose_rail(struct link *link, size_t index)
{
	const struct rail *rail = link->mesh->rails[index];

	for (size_t i = 0; i < link->path_count; i++) {
		struct path *path = &link->paths[i];

		if (path->rail == rail && path->id) {
			path_fall_silent(path);
			close_route(&path->route);
		}
		if (path->rail == rail)
			path->rail = path->id ? NULL : link->mesh->home;
	}
	memmove(link->unpaired + index, link->unpaired + index + 1,
		(MESH_RAILS_MAX - 1 - index) * sizeof(*link->unpaired));
	link->unpaired[MESH_RAILS_MAX - 1] = NULL;
}

void link_set_error(struct link *link, const char *error)
{
	if (!link->is_down || strcmp(error, link->last_error) != 0)
		log_warning("node %s: %s", ip_format(&link->remote).text, error);
	link->is_down = true;
	link->last_error = error;
	link->last_error_ns = link->mesh->now_ns;
}

static bool is_awake(const struct path *path)
{
	return !path->silent && !path->dormant && (path->proven || !path->id);
}

static bool may_carry(const struct path *path)
{
	return is_awake(path) && (path->link->udp_data || !path->is_udp);
}

void link_choose_paths(struct link *link)
{
	struct path *end = link->paths + link->path_count;
	uint64_t best_rank = 0;

	for (struct path *path = link->paths; path < end; path++)
		if (may_carry(path))
			best_rank = MAX(best_rank, path->rank);
	link->lead = link->paths;
	for (struct path *path = link->paths; path < end; path++) {
		path->carries = may_carry(path) && path->rank == best_rank;
		if (path->carries + is_awake(path) > link->lead->carries + is_awake(link->lead))
			link->lead = path;
	}
	link_touch(link);
}

uint64_t link_window_bytes(const struct link *link)
{
	return sum_over_paths(link, recovery_window_bytes);
}
