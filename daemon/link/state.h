/* What all links of a mesh share. Private to this folder. */
#pragma once

#include "daemon/base/util.h"
#include "daemon/crypto/key.h"
#include "daemon/crypto/noise.h"
#include "daemon/link/counters.h"
#include "daemon/link/handshake/bad_sources.h"
#include "daemon/link/streams/counters.h"
#include "daemon/link/timers.h"

#include <sys/queue.h>

enum { BUCKETS = 1024 };

LIST_HEAD(link_list, link);
LIST_HEAD(session_list, session);
LIST_HEAD(answer_list, answer);

struct mesh_key {
	struct cluster_key key;
	struct noise start;
};

struct mesh {
	uint64_t now_ns;	/* of the turn in progress; stale during the host's own calls */
	uint64_t poll_until_ns; /* a rail with nothing to sleep on is in use */
	uint64_t turn;
	TAILQ_HEAD(, link) ready;
	struct timers timers; /* one for each link */
	TAILQ_HEAD(, answer) answers;
	size_t answer_count;
	struct rail *unflushed[MESH_RAILS_MAX + 1];
	size_t unflushed_count;

	struct mesh_settings settings;
	struct stream_host *host;
	struct mesh_random *random;
	uint64_t node_id;
	uint64_t serial; /* rises with each answer and connection, to order them */
	struct rail *home;
	struct rail *rails[MESH_RAILS_MAX];
	size_t rail_count;
	struct mesh_key *keys;
	size_t key_count;

	struct link_counters counters;
	struct stream_counters stream_counters;
	struct bad_sources bad_sources;
	uint64_t complain_ns; /* when the log may next name a bad source */

	struct link_list links_by_ip[BUCKETS], links_by_node[BUCKETS];
	struct session_list sessions[BUCKETS];
	struct answer_list answers_by_hello[BUCKETS];
};

static inline uint64_t mesh_draw(struct mesh *mesh, size_t bytes)
{
	uint8_t drawn[sizeof(uint64_t)];
	uint64_t value = 0;

	mesh->random->fill(mesh->random, drawn, bytes);
	for (size_t i = 0; i < bytes; i++)
		value = value << 8 | drawn[i];
	return value;
}

/* Notes that @rail may be holding packets back. */
static inline void mesh_owe_flush(struct mesh *mesh, struct rail *rail)
{
	for (size_t i = 0; i < mesh->unflushed_count; i++)
		if (mesh->unflushed[i] == rail)
			return;
	mesh->unflushed[mesh->unflushed_count++] = rail;
}

/* Counts a packet from @from in @counter and in the table of bad sources. */
void mesh_refuse(struct mesh *mesh, const struct ip *from, uint64_t *counter, const char *cause);
