#include "daemon/link/handshake/initiator.h"
#include "daemon/link/handshake/message.h"

#include <errno.h>

#define FIRST_RETRY_NS MSEC(4)

struct hello {
	struct letter letter;
	struct noise noise;
	uint64_t retry_ns, pause_ns;
	unsigned tries;
	bool has_prevailed; /* over a hello that crossed it */
};

static bool write_hello(struct link *link, struct hello *hello)
{
	struct mesh *mesh = link->mesh;
	struct session *session = hello->letter.session = session_new(mesh);

	if (!session || (mesh->settings.encrypt && !mesh->key_count))
		return false;
	session->caller = link;
	if (mesh->settings.encrypt) {
		hello->noise = mesh->keys->start;
		session_name_key(session, mesh->keys);
	}
	letter_compose(mesh, &hello->letter.greeting, session->id,
		       link->wants_connection ? 0 : link->connection);
	return letter_write(mesh, &hello->letter, 0, &hello->noise, NULL);
}

void hello_start(struct link *link)
{
	link->hello = calloc(1, sizeof(*link->hello));
	if (link->hello && write_hello(link, link->hello))
		return;
	hello_cancel(link);
	link_wake_by(link, link->mesh->now_ns + link_retry_ns(link));
}

void hello_cancel(struct link *link)
{
	if (!link->hello)
		return;
	session_free(link->hello->letter.session);
	explicit_bzero(&link->hello->noise, sizeof(link->hello->noise));
	free(link->hello);
	link->hello = NULL;
}

void hello_hurry(struct link *link)
{
	if (link->hello)
		link->hello->retry_ns = link->hello->pause_ns = 0;
	link_touch(link);
}

/* New keys may be agreed over any UDP path. A connection starts only on the home path, so that
 * keeps every other try. */
static struct route *hello_route(struct link *link)
{
	struct rail *home = link->mesh->home;

	if (link->hello->letter.greeting.connection && link->paths->silent &&
	    link->hello->tries % 2)
		for (size_t i = 1; i < link->path_count; i++)
			if (link->paths[i].is_udp && !link->paths[i].silent)
				return link->paths[i].route;
	if (!link->route)
		link->route = home->ops->route_between(
			home, &(struct ends){ link->local, link->remote, 0 });
	if (!link->route)
		link_set_error(link, "net.listen has no address that can reach it");
	return link->route;
}

void hello_run_timer(struct link *link)
{
	struct mesh *mesh = link->mesh;
	struct hello *hello = link->hello;

	if (!link_due(link, hello->retry_ns))
		return;
	struct route *route = hello_route(link);

	if (route)
		letter_post(route, &hello->letter);
	mesh->counters.link_hellos_sent++;
	hello->tries++;
	hello->pause_ns = MIN(MAX(2 * hello->pause_ns, FIRST_RETRY_NS), link_retry_ns(link));
	/* The jitter parts two nodes that keep calling each other at the same moment. */
	hello->retry_ns =
		mesh->now_ns + hello->pause_ns - hello->pause_ns * mesh_draw(mesh, 1) / 1024;
}

bool hello_prevails(struct link *link, uint64_t other_node_id)
{
	if (!link->hello || link->hello->has_prevailed || link->mesh->node_id < other_node_id)
		return false;
	link->hello->has_prevailed = true;
	hello_hurry(link);
	return true;
}

static void take_welcome(struct link *link, const struct arrival *arrival,
			 const struct greeting *theirs, const struct noise_keys *keys)
{
	struct mesh *mesh = link->mesh;
	struct letter letter = link->hello->letter;
	bool is_rekey = theirs->connection == link->connection;

	if (!is_rekey && (!ip_equal(&arrival->from, &link->remote) ||
			  (!ip_is_none(&link->local) && !ip_equal(&arrival->to, &link->local)))) {
		mesh->counters.link_handshakes_ignored++;
		return;
	}
	link->hello->letter.session = NULL;
	hello_cancel(link);
	link_touch(link);
	letter.session->caller = NULL;
	letter.session->peer_id = theirs->session;
	if (mesh->settings.encrypt && !session_set_keys(letter.session, keys)) {
		session_free(letter.session);
	} else if (is_rekey) {
		link_rekey(link, letter.session);
		link->wants_keys = false;
		/* The peer takes up the new keys when a packet comes under them. */
		recovery_set_ping_due(&link->lead->recovery, CHANNEL_DATA, true);
	} else {
		link_begin_connection(link, letter.session,
				      &(struct meeting){ SIDE_INITIATOR, arrival->to,
							 theirs->connection, &letter.greeting,
							 theirs,
							 letter_rtt_guess_ns(mesh, &letter) });
	}
}

void hello_on_welcome(struct link *link, const struct arrival *arrival, struct slice body)
{
	struct mesh *mesh = link->mesh;
	struct noise noise = link->hello->noise;
	struct noise_keys keys;
	struct greeting theirs;
	uint8_t payload[PACKET_MAX];

	if (mesh->settings.encrypt && noise_read_answer(&noise, body, payload, &keys) < 0) {
		mesh_refuse(mesh, &arrival->from, &mesh->counters.link_bad_key, "a forged welcome");
		return;
	}

	int error = letter_read_greeting(mesh, &theirs, body, payload);
	if (error == -EPROTONOSUPPORT) {
		mesh->counters.link_bad_version++;
		link->wrong_version = true;
		link_set_error(link, WRONG_VERSION);
	} else if (error || !theirs.connection) {
		mesh->counters.link_bad_malformed++;
	} else {
		take_welcome(link, arrival, &theirs, &keys);
	}
	explicit_bzero(&noise, sizeof(noise));
	explicit_bzero(&keys, sizeof(keys));
}
