#include "ctl/output/paths.h"
#include "ctl/output/units.h"

#include <inttypes.h>
#include <string.h>

bool path_works(const Report__Path *path)
{
	return path->verdict == REPORT__PATH__VERDICT__REACHABLE ||
	       path->verdict == REPORT__PATH__VERDICT__MTU_TOO_SMALL;
}

const Report__Path *main_path(const Report__Peer *peer)
{
	const Report__Path *best = NULL;

	for (size_t i = 0; i < peer->n_paths; i++) {
		const Report__Path *path = peer->paths[i];

		if (!*path->unused && (!best || path->bytes_sent > best->bytes_sent))
			best = path;
	}
	return best;
}

void add_path_name(struct table *table, const Report__Path *path)
{
	if (!*path->device || !strcmp(path->device, path->driver))
		table_add_text(table, path->driver);
	else
		table_add(table, "%s/%s", path->driver, path->device);
}

static void add_verdict(struct table *table, const Report__Path *path)
{
	switch (path->verdict) {
	case REPORT__PATH__VERDICT__REACHABLE:
		table_add(table, "reachable");
		table_tint(table, TINT_GOOD);
		break;
	case REPORT__PATH__VERDICT__MTU_TOO_SMALL:
		table_add(table, "MTU too small: %u of %u bytes pass", path->packet_size,
			  path->packet_max);
		table_tint(table, TINT_WARNING);
		break;
	case REPORT__PATH__VERDICT__SILENT:
		table_add(table, "silent");
		table_tint(table, TINT_BAD);
		break;
	case REPORT__PATH__VERDICT__VERSION_MISMATCH:
		table_add(table, "version mismatch");
		table_tint(table, TINT_BAD);
		break;
	default:
		table_add(table, "probing");
	}
}

struct table *path_table_new(void)
{
	return table_new("PEER PATH FROM TO VERDICT PACKET RTT SENT LOST USE");
}

void path_table_add(struct table *table, const Report__Peer *peer)
{
	for (size_t i = 0; i < peer->n_paths; i++) {
		const Report__Path *path = peer->paths[i];

		table_add_text(table, peer->address);
		add_path_name(table, path);
		table_add_text(table, path->local);
		table_add_text(table, path->remote);
		add_verdict(table, path);
		table_add(table, path_works(path) ? "%u" : "-", path->packet_size);
		table_add_text(table, format_rtt(path_works(path) ? path->rtt_ns : 0).text);
		table_add_text(table, format_bytes(path->bytes_sent).text);
		table_add_text(table, format_share(path->packets_lost, path->packets_sent).text);
		table_add(table, "%s%s", *path->unused ? "unused: " : "data", path->unused);
	}
}

void say_bad_sources(const Report__Report *report)
{
	for (size_t i = 0; i < report->n_bad_sources; i++) {
		const Report__BadSource *source = report->bad_sources[i];

		say(TINT_WARNING, "%s: %" PRIu64 " packet%s refused, the last %s: %s",
		    source->address, source->packets, plural(source->packets),
		    format_age(source->last_ago_ns).text, source->cause);
	}
}
