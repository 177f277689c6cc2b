/* A connection's paths and sessions, and its timers. send.c and frames.c move its packets. */
#include "daemon/link/paths/connection.h"
#include "daemon/link/paths/pairing.h"

#define OLD_SESSION_NS SEC(2)
#define SHRINK_AFTER_NS SEC(1)

static const char *why_barred(const struct path *path, const struct handshake_result *result)
{
	uint32_t ours = result->ours.features, theirs = result->theirs.features;

	if (path->rail->info.tier != TIER_KERNEL)
		return NULL;
	if (!(ours & GREETING_UDP_DATA))
		return "udp is not in net.drivers";
	if (!(theirs & GREETING_UDP_DATA))
		return "udp is not in the peer's net.drivers";
	if (path->id)
		return NULL;
	if (ours & GREETING_HOME_EXCLUDED || path->route->excluded)
		return "net.exclude or net.include rules out its device";
	if (theirs & GREETING_HOME_EXCLUDED)
		return "the peer's net.exclude or net.include rules out its device";
	return NULL;
}

/* The home path already has its route. */
static void open_path(struct connection *connection, struct path *path, const struct pair *pair,
		      const struct handshake_result *result)
{
	struct rails *rails = connection->owner.rails;
	int ours = (int)pair->rails[!result->initiated],
	    theirs = (int)pair->rails[result->initiated];
	struct rail *rail = ours == NO_RAIL ? rails->home : rails->offered[ours];
	uint32_t packet_max = MIN(rail->info.packet_max, PACKET_MAX);

	*path = (struct path){ .owner = &connection->owner,
			       .route = path->route,
			       .id = pair->id,
			       .rank = pair->rank,
			       .rail = rail,
			       .local = result->ends.local,
			       .remote = result->ends.remote };
	if (pair->id) {
		struct rail_info remote = rail_info_of(&result->theirs.rails[theirs]);

		path->route = rail->ops->route_open(rail, &remote);
		path->polled = rail->wait_fd < 0 || result->theirs.rails[theirs].polled;
		path->local = rail->info.ip;
		path->remote = remote.ip;
	}
	path->barred = why_barred(path, result);
	if (theirs != NO_RAIL)
		packet_max = MIN(packet_max, result->theirs.rails[theirs].packet_max);
	if (path->route && path->route->packet_max)
		packet_max = MIN(packet_max, path->route->packet_max);
	if (packet_max < PACKET_MIN && pair->id) {
		route_release(&path->route);
		path->barred = "its MTU is below 576";
	}
	path_start(path,
		   &(struct recovery_origin){ result->ours.first_number,
					      result->theirs.first_number, result->rtt_guess_ns },
		   MAX(packet_max, PACKET_MIN));
}

struct connection *connection_new(const struct handshake_result *result, struct rails *rails,
				  struct out_streams *out, struct in_streams *in)
{
	enum side side = result->initiated ? SIDE_INITIATOR : SIDE_RESPONDER;
	struct pairing_end ends[2];
	struct pairing pairing;

	ends[side] = (struct pairing_end){ &result->ours, result->ends.local };
	ends[!side] = (struct pairing_end){ &result->theirs, result->ends.remote };
	pairing_solve(&pairing, ends);

	struct route *home = rails->home->ops->route_between(rails->home, &result->ends);
	struct connection *connection =
		home ? calloc(1, sizeof(*connection) + pairing.count * sizeof(struct path)) : NULL;
	if (!connection) {
		route_release(&home);
		return NULL;
	}
	*connection = (struct connection){
		.id = handshake_welcome(result)->connection,
		.node_id = result->theirs.node_id,
		.ends = result->ends,
		.session = result->session,
		.owner = { rails, out, in, pairing.count > 1 ? &connection->ends.remote : NULL },
		.path_count = (uint8_t)pairing.count,
	};
	memcpy(connection->unpaired, pairing.unpaired[side], sizeof(connection->unpaired));
	connection->paths->route = home;
	for (size_t i = 0; i < pairing.count; i++)
		open_path(connection, &connection->paths[i], &pairing.pairs[i], result);
	if (handshake_welcome(result)->features & GREETING_DETOUR)
		path_fall_silent(connection->paths);
	connection_choose_paths(connection);
	return connection;
}

void connection_free(struct connection *connection)
{
	for (size_t i = 0; i < connection->path_count; i++) {
		recovery_shrink(&connection->paths[i].recovery, true);
		route_release(&connection->paths[i].route);
	}
	session_free(connection->session);
	session_free(connection->old_session);
	free(connection);
}

void connection_reroute(struct connection *connection, uint16_t port)
{
	struct rail *rail = connection->owner.rails->home;
	struct path *home = connection->paths;
	struct ends ends = { connection->ends.local, connection->ends.remote, port };
	struct route *route = rail->ops->route_between(rail, &ends);

	if (!route || (route->excluded && !home->barred)) {
		route_release(&route);
		return;
	}
	route_release(&home->route);
	home->route = route;
	connection->ends = ends;
}

static void drop_old_session(struct connection *connection)
{
	session_free(connection->old_session);
	connection->old_session = NULL;
}

void connection_rekey(struct connection *connection, const struct handshake_result *result,
		      uint64_t now_ns)
{
	drop_old_session(connection);
	connection->old_session = connection->session;
	connection->old_session_in_use = true;
	connection->session = result->session;
	connection->keyed_ns = now_ns;
	/* The handshake has found a way, perhaps by another interface than the path is held to. */
	if (connection->paths->silent)
		connection_reroute(connection, connection->ends.port);
	/* The responder takes up the new keys when a packet comes under them. */
	if (result->initiated)
		recovery_set_ping_due(&connection->lead->recovery, CHANNEL_DATA, true);
}

void connection_follow_keys(struct connection *connection, const struct handshaker *handshaker)
{
	if (connection->old_session &&
	    handshaker_key_index(handshaker, connection->old_session) < 0)
		drop_old_session(connection);
}

void connection_lose_rail(struct connection *connection, size_t index)
{
	struct rails *rails = connection->owner.rails;

	for (size_t i = 0; i < connection->path_count; i++) {
		struct path *path = &connection->paths[i];

		if (path->rail != rails->offered[index])
			continue;
		if (path->id) {
			path_fall_silent(path);
			route_release(&path->route);
		}
		path->rail = path->id ? NULL : rails->home;
	}
	for (; index + 1 < GREETING_RAILS_MAX; index++)
		connection->unpaired[index] = connection->unpaired[index + 1];
	connection->unpaired[index] = NULL;
	connection_choose_paths(connection);
}

void connection_probe(struct connection *connection)
{
	for (size_t i = 0; i < connection->path_count; i++)
		path_probe(&connection->paths[i]);
}

struct route *connection_detour(const struct connection *connection, unsigned turn)
{
	struct route *routes[PATHS_MAX];
	size_t count = 0;

	/* They may all be silent too, if the peer has restarted. */
	for (size_t i = 1; i < connection->path_count && connection->paths->silent; i++)
		if (connection->paths[i].route &&
		    connection->paths[i].rail->info.tier == TIER_KERNEL)
			routes[count++] = connection->paths[i].route;
	return count ? routes[turn % count] : NULL;
}

static bool is_awake(const struct path *path)
{
	return !path->silent && !path->dormant && (path->proven || !path->id);
}

static bool may_carry(const struct path *path)
{
	return is_awake(path) && !path->barred;
}

void connection_choose_paths(struct connection *connection)
{
	struct path *end = connection->paths + connection->path_count, *lead = connection->paths;
	uint64_t best_rank = 0;

	for (struct path *path = connection->paths; path < end; path++)
		if (may_carry(path))
			best_rank = MAX(best_rank, path->rank);
	for (struct path *path = connection->paths; path < end; path++) {
		path->carries = may_carry(path) && path->rank == best_rank;
		if (path->carries + is_awake(path) > lead->carries + is_awake(lead))
			lead = path;
	}
	connection->lead = lead;
	connection->owner.changed = false;
}

/* One that waits for an answer must have asked for one, also when its lead path has changed. */
static void run_keepalive(struct connection *connection, uint64_t pause_ns, struct alarm *alarm)
{
	struct recovery *lead = &connection->lead->recovery;
	uint64_t since_ns = connection->heard_ns ?: connection->session->born_ns;

	if (recovery_is_waiting(lead) && connection->unanswered_ns)
		return;
	if (!connection->unanswered_ns &&
	    alarm_due(alarm, alarm_align(since_ns + pause_ns, pause_ns / 2)))
		connection->unanswered_ns = alarm->now_ns;
	if (connection->unanswered_ns && !recovery_ping_due(lead, CHANNEL_PRIORITY)) {
		recovery_set_ping_due(lead, CHANNEL_PRIORITY, true);
		alarm->rang = true;
	}
}

void connection_run_timers(struct connection *connection, uint64_t peer_timeout_ns,
			   struct alarm *alarm)
{
	struct path *end = connection->paths + connection->path_count;
	uint64_t data_ns = connection->owner.data_ns;

	for (struct path *path = connection->paths; path < end; path++)
		path_run_timers(path, path == connection->lead, peer_timeout_ns, alarm);
	if (connection->owner.changed) {
		connection_choose_paths(connection);
		alarm->rang = true;
	}
	/* After rekeys that crossed, each end seals under what is the other's old session. */
	if (connection->old_session && !connection->old_session_in_use &&
	    alarm_due(alarm, connection->keyed_ns + OLD_SESSION_NS))
		drop_old_session(connection);
	if (path_owner_has_streams(&connection->owner))
		run_keepalive(connection, keepalive_pause_ns(peer_timeout_ns), alarm);
	if (data_ns > connection->shrunk_ns && alarm_due(alarm, data_ns + SHRINK_AFTER_NS)) {
		connection->shrunk_ns = alarm->now_ns;
		for (struct path *path = connection->paths; path < end; path++)
			recovery_shrink(&path->recovery, false);
	}
}

uint64_t connection_sum(const struct connection *connection,
			uint64_t (*bytes_of)(const struct recovery *recovery))
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < connection->path_count; i++)
		if (connection->paths[i].carries)
			bytes += bytes_of(&connection->paths[i].recovery);
	return bytes;
}
