#include "daemon/link/handshake/responder.h"
#include "daemon/link/handshake/initiator.h"
#include "daemon/link/handshake/message.h"

#include <errno.h>

enum {
	ANSWERS_MAX = 8192,
	/* So that a hello replayed from many addresses costs little curve arithmetic. */
	COPIES_MAX = 4,
};

#define ANSWER_LIFE_NS SEC(3)

struct answer {
	TAILQ_ENTRY(answer) age_entry;
	LIST_ENTRY(answer) hello_entry;
	struct letter letter;
	struct greeting theirs;
	struct ip local, remote;
	uint64_t serial;
};

/* A hello that one of our keys has opened. */
struct caller {
	const struct arrival *arrival;
	const struct mesh_key *key;
	struct noise noise;
	struct greeting greeting;
};

static void free_answer(struct mesh *mesh, struct answer *answer)
{
	TAILQ_REMOVE(&mesh->answers, answer, age_entry);
	LIST_REMOVE(answer, hello_entry);
	mesh->answer_count--;
	session_free(answer->letter.session);
	free(answer);
}

/* Also counts the answers that this very hello has had at other addresses. */
static struct answer *find_answer(const struct mesh *mesh, const struct caller *caller,
				  unsigned *copies)
{
	const struct greeting *theirs = &caller->greeting;
	struct answer *answer;

	*copies = 0;
	LIST_FOREACH(answer, &mesh->answers_by_hello[theirs->session % BUCKETS], hello_entry) {
		if (answer->theirs.session != theirs->session ||
		    answer->theirs.node_id != theirs->node_id)
			continue;
		if (ip_equal(&answer->remote, &caller->arrival->from) &&
		    ip_equal(&answer->local, &caller->arrival->to))
			break;
		++*copies;
	}
	return answer;
}

static bool write_welcome(struct mesh *mesh, struct letter *letter, struct caller *caller,
			  uint64_t connection)
{
	struct session *session = letter->session;
	struct noise_keys keys;

	letter_compose(mesh, &letter->greeting, session ? session->id : 0, connection);
	bool ok = letter_write(mesh, letter, caller->greeting.session, &caller->noise, &keys) &&
		  (!session || !caller->key || session_set_keys(session, &keys));
	explicit_bzero(&keys, sizeof(keys));
	return ok;
}

static struct answer *make_answer(struct mesh *mesh, struct caller *caller, uint64_t connection)
{
	if (mesh->answer_count == ANSWERS_MAX)
		free_answer(mesh, TAILQ_FIRST(&mesh->answers));

	struct answer *answer = malloc(sizeof(*answer));
	if (!answer)
		return NULL;
	*answer = (struct answer){ .letter.session = session_new(mesh),
				   .theirs = caller->greeting,
				   .local = caller->arrival->to,
				   .remote = caller->arrival->from,
				   .serial = ++mesh->serial };
	TAILQ_INSERT_TAIL(&mesh->answers, answer, age_entry);
	LIST_INSERT_HEAD(&mesh->answers_by_hello[answer->theirs.session % BUCKETS], answer,
			 hello_entry);
	mesh->answer_count++;

	struct session *session = answer->letter.session;
	if (!session || !write_welcome(mesh, &answer->letter, caller, connection)) {
		free_answer(mesh, answer);
		return NULL;
	}
	session->answer = answer;
	session->peer_id = answer->theirs.session;
	session_name_key(session, caller->key);
	return answer;
}

static void reply(struct mesh *mesh, const struct arrival *arrival, const struct letter *letter)
{
	struct rail *home = mesh->home;
	struct route *route = home->ops->route_between(
		home, &(struct ends){ arrival->to, arrival->from, arrival->port });

	if (!route)
		return;
	letter_post(route, letter);
	home->ops->route_close(route);
}

static void answer_caller(struct mesh *mesh, struct caller *caller)
{
	const struct greeting *theirs = &caller->greeting;
	struct link *link = link_find(mesh, &caller->arrival->to, &caller->arrival->from);
	bool is_rekey = link_find_connection(mesh, theirs->node_id, theirs->connection);
	unsigned copies;
	struct answer *answer = find_answer(mesh, caller, &copies);

	if (!answer && copies < COPIES_MAX &&
	    (is_rekey || !link || !hello_prevails(link, theirs->node_id)))
		answer = make_answer(mesh, caller,
				     is_rekey ? theirs->connection
					      : mesh_draw(mesh, sizeof(uint64_t)) | 1);
	if (answer)
		reply(mesh, caller->arrival, &answer->letter);
	else
		mesh->counters.link_handshakes_ignored++;
}

static const struct mesh_key *open_hello(const struct mesh *mesh, struct noise *noise,
					 struct slice body, uint8_t *payload)
{
	for (size_t i = 0; i < mesh->key_count; i++) {
		*noise = mesh->keys[i].start;
		if (!noise_read_hello(noise, body, payload))
			return &mesh->keys[i];
	}
	return NULL;
}

void answers_on_hello(struct mesh *mesh, const struct arrival *arrival, struct slice body)
{
	struct link_counters *counters = &mesh->counters;
	struct caller caller = { .arrival = arrival };
	uint8_t payload[PACKET_MAX];

	if (mesh->settings.encrypt)
		caller.key = open_hello(mesh, &caller.noise, body, payload);
	if (mesh->settings.encrypt && !caller.key) {
		mesh_refuse(mesh, &arrival->from, &counters->link_bad_key, "it has another key");
		return;
	}

	int error = letter_read_greeting(mesh, &caller.greeting, body, payload);
	if (error == -EPROTONOSUPPORT) {
		struct letter refusal = { 0 };

		mesh_refuse(mesh, &arrival->from, &counters->link_bad_version, WRONG_VERSION);
		if (write_welcome(mesh, &refusal, &caller, 0))
			reply(mesh, arrival, &refusal);
	} else if (error) {
		mesh_refuse(mesh, &arrival->from, &counters->link_bad_malformed, "a garbled hello");
	} else if (caller.greeting.node_id != mesh->node_id) {
		answer_caller(mesh, &caller);
	} else {
		counters->link_handshakes_ignored++;
	}
	explicit_bzero(&caller.noise, sizeof(caller.noise));
}

/* If two hellos crossed and both were answered, each node has begun a connection that the other
 * has yet to take up. The lower node id then gives way. */
static bool is_stale(const struct answer *answer, const struct link *link)
{
	bool gives_way = !link->has_heard && link->mesh->node_id < answer->theirs.node_id;

	return answer->serial < link->serial && !gives_way;
}

static bool take_answer(struct mesh *mesh, const struct answer *answer, struct session *session)
{
	const struct greeting *ours = &answer->letter.greeting, *theirs = &answer->theirs;
	bool is_rekey = ours->connection == theirs->connection;
	struct link *link =
		is_rekey ? link_find_connection(mesh, theirs->node_id, theirs->connection)
			 : link_get(mesh, &answer->local, &answer->remote);

	if (!link || is_stale(answer, link)) {
		mesh->counters.link_handshakes_ignored++;
		session_free(session);
		return false;
	}
	if (is_rekey) {
		link_rekey(link, session);
		return true;
	}
	return link_begin_connection(
		link, session,
		&(struct meeting){ SIDE_RESPONDER, answer->local, ours->connection, ours, theirs,
				   letter_rtt_guess_ns(mesh, &answer->letter) });
}

bool answers_confirm(struct mesh *mesh, struct session *session)
{
	struct answer *answer = session->answer;

	session->answer = NULL;
	answer->letter.session = NULL;
	bool taken = take_answer(mesh, answer, session);

	free_answer(mesh, answer);
	return taken;
}

void answers_drop(struct mesh *mesh, uint64_t before_ns)
{
	struct answer *answer;

	while ((answer = TAILQ_FIRST(&mesh->answers)) && answer->letter.written_ns < before_ns)
		free_answer(mesh, answer);
}

void answers_expire(struct mesh *mesh)
{
	if (answers_deadline(mesh) <= mesh->now_ns)
		answers_drop(mesh, mesh->now_ns - ANSWER_LIFE_NS + 1);
}

uint64_t answers_deadline(const struct mesh *mesh)
{
	const struct answer *oldest = TAILQ_FIRST(&mesh->answers);

	return oldest ? oldest->letter.written_ns + ANSWER_LIFE_NS : NEVER;
}
