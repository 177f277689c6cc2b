#include "daemon/base/log.h"
#include "daemon/link/handshake/initiator.h"
#include "daemon/link/handshake/responder.h"

#include <errno.h>

enum { LINKS_PER_TURN = 32 };

#define COMPLAINT_PAUSE_NS SEC(10)

_Static_assert((int)MESH_RAILS_MAX == GREETING_RAILS_MAX, "a greeting lists every rail");
_Static_assert((int)RAIL_ADDRESS_MAX == GREETING_ADDRESS_MAX, "and each rail's whole address");

/* Never changes, so that nodes of any two versions can tell each other so. */
static const char prologue[] = "xport";

static const struct ip any_address;

static struct link *link_at(const struct mesh *mesh, size_t index)
{
	return link_of_timer(mesh->timers.heap[index]);
}

static struct mesh_settings with_defaults(struct mesh_settings settings)
{
	if (!settings.rekey_bytes || settings.rekey_bytes > WEAR_MAX / 4)
		settings.rekey_bytes = WEAR_MAX / 4;
	return settings;
}

struct mesh *mesh_new(const struct mesh_settings *settings, struct rail *home,
		      struct stream_host *host, uint64_t node_id, struct mesh_random *random)
{
	struct mesh *mesh = calloc(1, sizeof(*mesh));

	if (!mesh)
		return NULL;
	mesh->settings = with_defaults(*settings);
	mesh->home = home;
	mesh->host = host;
	mesh->node_id = node_id;
	mesh->random = random;
	TAILQ_INIT(&mesh->ready);
	TAILQ_INIT(&mesh->answers);
	return mesh;
}

static void free_keys(struct mesh_key *keys, size_t count)
{
	if (keys)
		explicit_bzero(keys, count * sizeof(*keys));
	free(keys);
}

void mesh_free(struct mesh *mesh)
{
	while (mesh->timers.count)
		link_free(link_at(mesh, mesh->timers.count - 1));
	answers_drop(mesh, NEVER);
	free(mesh->timers.heap);
	free_keys(mesh->keys, mesh->key_count);
	free(mesh);
}

/* What we said in handshakes that are under way no longer holds. A link that must @pair_again
 * keeps its connection until the next has begun. */
static void retract_greetings(struct mesh *mesh, bool pair_again)
{
	answers_drop(mesh, NEVER);
	for (size_t i = 0; i < mesh->timers.count; i++) {
		struct link *link = link_at(mesh, i);

		hello_cancel(link);
		link->wants_connection |= pair_again && link->connection;
		link_touch(link);
	}
}

void mesh_configure(struct mesh *mesh, const struct mesh_settings *settings)
{
	mesh->settings = with_defaults(*settings);
	for (size_t i = 0; i < mesh->timers.count; i++)
		link_touch(link_at(mesh, i));
}

/* The place in the list of the key that @session came from; the list's length if it has gone. */
static size_t key_index(const struct mesh *mesh, const struct session *session)
{
	size_t i = 0;

	while (i < mesh->key_count &&
	       strcmp(mesh->keys[i].key.fingerprint, session->fingerprint) != 0)
		i++;
	return i;
}

static void follow_keys(struct link *link)
{
	struct mesh *mesh = link->mesh;

	if (link->old_session && key_index(mesh, link->old_session) == mesh->key_count) {
		session_free(link->old_session);
		link->old_session = NULL;
	}
	if (link->session && key_index(mesh, link->session) == mesh->key_count) {
		link_end_connection(link, 0);
		link->dial_asked = true;
	}
	link->wants_keys |= link->session && key_index(mesh, link->session) != 0;
}

static bool has_keys(const struct mesh *mesh, const struct cluster_key *keys, size_t count)
{
	for (size_t i = 0; i < count && count == mesh->key_count; i++)
		if (strcmp(keys[i].fingerprint, mesh->keys[i].key.fingerprint) != 0)
			return false;
	return count == mesh->key_count;
}

int mesh_set_keys(struct mesh *mesh, const struct cluster_key *keys, size_t count)
{
	if (!mesh->settings.encrypt || has_keys(mesh, keys, count))
		return 0;

	struct mesh_key *copies = calloc(count + 1, sizeof(*copies));
	int error = copies ? 0 : -ENOMEM;

	for (size_t i = 0; i < count && !error; i++) {
		copies[i].key = keys[i];
		error = noise_start(&copies[i].start, &keys[i].secret,
				    (struct slice){ prologue, sizeof(prologue) - 1 });
	}
	if (error) {
		free_keys(copies, count);
		return error;
	}
	free_keys(mesh->keys, mesh->key_count);
	mesh->keys = copies;
	mesh->key_count = count;
	retract_greetings(mesh, false);
	for (size_t i = 0; i < mesh->timers.count; i++)
		follow_keys(link_at(mesh, i));
	return 0;
}

int mesh_add_rail(struct mesh *mesh, struct rail *rail)
{
	if (mesh->rail_count == MESH_RAILS_MAX)
		return -ENOSPC;
	mesh->rails[mesh->rail_count++] = rail;
	retract_greetings(mesh, true);
	return 0;
}

void mesh_remove_rail(struct mesh *mesh, struct rail *rail)
{
	size_t index = 0;

	while (index < mesh->rail_count && mesh->rails[index] != rail)
		index++;
	if (index == mesh->rail_count)
		return;
	for (size_t i = 0; i < mesh->timers.count; i++)
		link_lose_rail(link_at(mesh, i), index);
	mesh->rail_count--;
	memmove(mesh->rails + index, mesh->rails + index + 1,
		(mesh->rail_count - index) * sizeof(*mesh->rails));
	retract_greetings(mesh, false);
}

void mesh_refuse(struct mesh *mesh, const struct ip *from, uint64_t *counter, const char *cause)
{
	++*counter;
	if (ip_is_none(from))
		return;
	if (bad_sources_note(&mesh->bad_sources, from, cause, mesh->now_ns) == 1 &&
	    mesh->now_ns >= mesh->complain_ns) {
		log_warning("refusing packets from %s: %s", ip_format(from).text, cause);
		mesh->complain_ns = mesh->now_ns + COMPLAINT_PAUSE_NS;
	}
}

bool mesh_transmit(struct mesh *mesh, uint64_t now_ns)
{
	uint64_t sent_before = mesh->counters.link_packets_sent + mesh->counters.link_hellos_sent;

	mesh->now_ns = now_ns;
	if (mesh->answer_count)
		answers_expire(mesh);
	while (timers_next_ns(&mesh->timers) <= now_ns) {
		struct link *link = link_at(mesh, 0);

		timers_set(&mesh->timers, &link->timer, NEVER);
		link->timer_fired = true;
		link_touch(link);
	}
	/* A link that wants another turn goes to the back, and gets it in the next call. */
	mesh->turn++;
	for (int i = 0; i < LINKS_PER_TURN; i++) {
		struct link *link = TAILQ_FIRST(&mesh->ready);

		if (!link || link->turn == mesh->turn)
			break;
		link->turn = mesh->turn;
		link_run(link);
	}
	while (mesh->unflushed_count) {
		struct rail *rail = mesh->unflushed[--mesh->unflushed_count];

		rail->ops->flush(rail);
	}
	return mesh->counters.link_packets_sent + mesh->counters.link_hellos_sent != sent_before;
}

uint64_t mesh_deadline(const struct mesh *mesh)
{
	if (!TAILQ_EMPTY(&mesh->ready) || mesh->now_ns < mesh->poll_until_ns)
		return 0;
	return MIN(timers_next_ns(&mesh->timers), answers_deadline(mesh));
}

struct out_stream *out_stream_open(struct mesh *mesh, const struct stream_offer *offer, void *flow)
{
	struct link *link = link_get(mesh, &any_address, &offer->to);

	return link ? out_streams_add(&link->out, offer, flow) : NULL;
}

void mesh_dial(struct mesh *mesh, const struct ip *ip)
{
	struct link *link = link_get(mesh, &any_address, ip);

	if (!link)
		return;
	link->dial_asked = true;
	link_touch(link);
}

int mesh_ping(struct mesh *mesh, const struct ip *ip)
{
	struct link *link = link_get(mesh, &any_address, ip);

	if (!link)
		return -ENOMEM;
	link->ping_asked = true;
	link->wrong_version = false;
	hello_hurry(link);
	return 0;
}

static void visit_stream_counters(const struct stream_counters *counters,
				  struct counter_visitor *visitor)
{
	STREAM_COUNTERS(COUNTER_VISIT)
}

void mesh_visit_counters(const struct mesh *mesh, struct counter_visitor *visitor)
{
	const struct link_counters *counters = &mesh->counters;

	LINK_COUNTERS(COUNTER_VISIT)
	visit_stream_counters(&mesh->stream_counters, visitor);
}
