/* What a connection says of itself to operators. */
#include "daemon/link/paths/connection.h"

static enum path_verdict verdict_of(const struct path *path)
{
	if (path->silent)
		return PATH_SILENT;
	if (!path->proven)
		return PATH_PROBING;
	return path->mtu.works < path->mtu.ceiling ? PATH_MTU_TOO_SMALL : PATH_REACHABLE;
}

static const char *why_unused(const struct path *path, const struct path *lead)
{
	if (path->carries)
		return NULL;
	if (!path->route)
		return path->barred ?: "its device has no route to the peer's";
	if (path->silent)
		return "it does not answer";
	if (path->barred)
		return path->barred;
	if (!path->proven)
		return "it is still being probed";
	if (path->dormant)
		return "the link is idle, and this device must be polled";
	if (path->rail->info.tier == TIER_KERNEL && lead->rail->info.tier != TIER_KERNEL)
		return "another driver is preferred to kernel UDP";
	return "another path is faster, or preferred";
}

static struct path_view view_path(const struct path *path, const struct path *lead)
{
	return (struct path_view){ .rail = path->rail,
				   .local = path->local,
				   .remote = path->remote,
				   .verdict = verdict_of(path),
				   .unused = why_unused(path, lead),
				   .packet_size = path->mtu.works,
				   .packet_max = path->mtu.ceiling,
				   .rtt_ns = rtt_measured_ns(recovery_rtt(&path->recovery)),
				   .heard_ns = path->heard_ns,
				   .packets_sent = path->packets_sent,
				   .packets_lost = path->packets_lost,
				   .bytes_sent = path->bytes_sent };
}

size_t connection_view(const struct connection *connection, struct path_view *views)
{
	const struct rails *rails = connection->owner.rails;
	size_t count = 0;

	for (size_t i = 0; i < connection->path_count; i++)
		if (connection->paths[i].rail)
			views[count++] = view_path(&connection->paths[i], connection->lead);
	for (size_t i = 0; i < rails->count; i++)
		if (connection->unpaired[i])
			views[count++] = (struct path_view){ .rail = rails->offered[i],
							     .local = rails->offered[i]->info.ip,
							     .verdict = PATH_SILENT,
							     .unused = connection->unpaired[i] };
	return count;
}

void connection_add_totals(const struct connection *connection, struct path_totals *totals)
{
	const struct path_totals *own = &connection->owner.totals;

	for (size_t i = 0; i < connection->path_count; i++) {
		totals->packets_sent += connection->paths[i].packets_sent;
		totals->packets_lost += connection->paths[i].packets_lost;
	}
	totals->packets_received += own->packets_received;
	totals->duplicates += own->duplicates;
	totals->tail_probes += own->tail_probes;
	totals->paths_lost += own->paths_lost;
}

bool connection_is_probing(const struct connection *connection)
{
	for (size_t i = 0; i < connection->path_count; i++)
		if (connection->paths[i].awaited)
			return true;
	return false;
}
