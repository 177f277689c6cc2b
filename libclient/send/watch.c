#include "libclient/send/watch.h"

#include "libclient/base/addr.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

struct watch {
	struct watch_result result;
	struct outflow *flow; /* while it runs */
	struct watch **list;  /* otherwise */
	struct watch *prev, *next;
	UT_hash_handle hh;
};

static struct watch *find(const struct watches *watches, const struct xport_addr *peer)
{
	struct watch *watch;

	HASH_FIND(hh, watches->table, peer, sizeof(*peer), watch);
	return watch;
}

/* Ends its flow, and moves it to @list, which may be NULL. */
static void set_aside(struct watch *watch, struct watch **list)
{
	if (watch->flow)
		outflow_release(watch->flow);
	if (watch->list)
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on that list. */
		DL_DELETE(*watch->list, watch);
	if (list)
		DL_APPEND(*list, watch);
	watch->flow = NULL;
	watch->list = list;
}

static void watch_free(struct watches *watches, struct watch *watch)
{
	set_aside(watch, NULL);
	HASH_DEL(watches->table, watch);
	free(watch);
}

static int start(struct watches *watches, struct watch *watch)
{
	if (!watches->flows->connection->attachment) {
		set_aside(watch, &watches->unstarted);
		return 0;
	}
	set_aside(watch, NULL);
	return outflow_open_watch(watches->flows, &watch->result.watched, &watch->flow);
}

int watches_add(struct watches *watches, const struct xport_addr *peer)
{
	if (find(watches, peer))
		return 0;

	struct watch *watch = calloc(1, sizeof(*watch));
	if (!watch)
		return -ENOMEM;
	watch->result.watched = *peer;
	HASH_ADD(hh, watches->table, result.watched, sizeof(*peer), watch);
	if (!watch->hh.tbl) {
		free(watch);
		return -ENOMEM;
	}

	int r = start(watches, watch);
	if (r < 0)
		watch_free(watches, watch);
	return r;
}

void watches_remove(struct watches *watches, const struct xport_addr *peer)
{
	struct watch *watch = find(watches, peer);

	if (watch)
		watch_free(watches, watch);
}

void watches_close(struct watches *watches)
{
	while (watches->table) {
		struct watch *watch = watches->table;

		if (watch->flow)
			outflow_free(watch->flow);
		watch->flow = NULL;
		watch_free(watches, watch);
	}
}

void watches_review(struct watches *watches, struct outflow *flow)
{
	struct watch *watch = find(watches, &flow->to);

	if (outflow_has_ended(flow, &watch->result.incarnation, &watch->result.error))
		set_aside(watch, &watches->ended);
}

bool watches_take_result(struct watches *watches, struct watch_result *result)
{
	struct watch *watch;

	while ((watch = watches->unstarted) && watches->flows->connection->attachment)
		if ((watch->result.error = start(watches, watch)) < 0)
			set_aside(watch, &watches->ended);
	if (!watches->ended)
		return false;
	*result = watches->ended->result;
	watch_free(watches, watches->ended);
	return true;
}
