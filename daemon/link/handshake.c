#include "daemon/link/handshake.h"

#include <errno.h>

enum { ANSWERS_MAX = 8192, HANDSHAKE_PACKET_MAX = HEADER_LEN + NOISE_OVERHEAD + GREETING_MAX };

#define FIRST_RETRY_NS MSEC(4)
#define ANSWER_LIFE_NS SEC(3)
#define RTT_GUESS_MIN_NS USEC(100)
#define RTT_GUESS_MAX_NS MSEC(250)

static const char wrong_version[] = "it speaks another version of the protocol";

/* What a side keeps of its own message, to send it again. */
struct letter {
	struct session *session;
	struct greeting greeting;
	uint64_t written_ns;
	size_t len;
	uint8_t packet[HANDSHAKE_PACKET_MAX];
};

struct hello {
	struct letter letter;
	struct noise noise;
	uint64_t retry_ns, pause_ns;
	bool has_prevailed; /* over a hello that crossed it */
};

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

static struct greeting_rail describe_rail(const struct mesh *mesh, size_t index)
{
	const struct rail *rail = mesh->rails[index];
	struct greeting_rail out = { .kind = (uint8_t)rail->info.kind,
				     .polled = rail->wait_fd < 0,
				     .prefix_bits = rail->info.prefix_bits,
				     .speed_mbps = rail->info.speed_mbps,
				     .packet_max = (uint16_t)MIN(rail->info.packet_max, PACKET_MAX),
				     .address_len = rail->info.address_len };

	while (mesh->rails[out.device]->info.kind != rail->info.kind ||
	       strcmp(mesh->rails[out.device]->name, rail->name) != 0)
		out.device++;
	memcpy(out.ip, rail->info.ip.bytes, IP_LEN);
	memcpy(out.address, rail->info.address, out.address_len);
	return out;
}

static void compose(struct mesh *mesh, struct greeting *greeting, uint32_t session,
		    uint64_t conversation)
{
	*greeting = (struct greeting){
		.version = PROTOCOL_VERSION,
		.session = session,
		.node_id = mesh->node_id,
		.conversation = conversation,
		.first_number = (uint32_t)mesh_draw(mesh, sizeof(greeting->first_number)),
		.flags = (mesh->settings.udp_data ? GREETING_UDP_DATA : 0) |
			 (mesh->settings.compare_subnet ? GREETING_COMPARE_SUBNET : 0),
		.rail_count = (uint8_t)mesh->rail_count,
	};
	for (size_t i = 0; i < mesh->rail_count; i++)
		greeting->rails[i] = describe_rail(mesh, i);
}

/* Turns the letter's greeting into its packet: a welcome if there are @keys to get. */
static bool write_letter(struct mesh *mesh, struct letter *letter, uint32_t to_session,
			 struct noise *noise, struct noise_keys *keys)
{
	uint8_t payload[GREETING_MAX], *body = letter->packet + HEADER_LEN;
	struct slice plain = { payload, greeting_write(payload, &letter->greeting) };
	uint8_t type = mesh->settings.encrypt ? (keys ? PACKET_WELCOME : PACKET_HELLO)
					      : (keys ? PACKET_CLEAR_WELCOME : PACKET_CLEAR_HELLO);
	struct secret ephemeral;

	header_write(letter->packet, &(struct header){ .type = type, .session = to_session });
	letter->written_ns = mesh->now_ns;
	letter->len = HEADER_LEN + plain.len;
	if (!mesh->settings.encrypt) {
		memcpy(body, payload, plain.len);
		return true;
	}
	letter->len += NOISE_OVERHEAD;
	mesh->random->fill(mesh->random, &ephemeral, sizeof(ephemeral));
	int error = keys ? noise_write_answer(noise, &ephemeral, plain, body, keys)
			 : noise_write_hello(noise, &ephemeral, plain, body);
	explicit_bzero(&ephemeral, sizeof(ephemeral));
	return !error;
}

static void post(struct route *route, const struct letter *letter)
{
	struct rail *rail = route->rail;
	struct burst burst;

	if (!rail->ops->claim(route, CHANNEL_DATA, letter->len, &burst))
		return;
	memcpy(burst.base, letter->packet, letter->len);
	rail->ops->send(route, CHANNEL_DATA, 1, letter->len);
	rail->ops->flush(rail);
}

static uint64_t rtt_guess_ns(const struct mesh *mesh, const struct letter *letter)
{
	return MIN(MAX(mesh->now_ns - letter->written_ns, RTT_GUESS_MIN_NS), RTT_GUESS_MAX_NS);
}

static void name_key(struct session *session, const struct mesh_key *key)
{
	if (key)
		memcpy(session->fingerprint, key->key.fingerprint, sizeof(session->fingerprint));
}

static bool write_hello(struct link *link, struct hello *hello)
{
	struct mesh *mesh = link->mesh;
	struct session *session = hello->letter.session = session_new(mesh);

	if (!session || (mesh->settings.encrypt && !mesh->key_count))
		return false;
	session->caller = link;
	if (mesh->settings.encrypt) {
		hello->noise = mesh->keys->start;
		name_key(session, mesh->keys);
	}
	compose(mesh, &hello->letter.greeting, session->id,
		link->wants_conversation ? 0 : link->conversation);
	return write_letter(mesh, &hello->letter, 0, &hello->noise, NULL);
}

void handshake_start(struct link *link)
{
	link->hello = calloc(1, sizeof(*link->hello));
	if (link->hello && write_hello(link, link->hello))
		return;
	handshake_cancel(link);
	link_due(link, link->mesh->now_ns + link_retry_ns(link));
}

void handshake_cancel(struct link *link)
{
	if (!link->hello)
		return;
	session_free(link->hello->letter.session);
	explicit_bzero(&link->hello->noise, sizeof(link->hello->noise));
	free(link->hello);
	link->hello = NULL;
}

void handshake_hurry(struct link *link)
{
	if (link->hello)
		link->hello->retry_ns = link->hello->pause_ns = 0;
	link_touch(link);
}

/* New keys may be agreed over any UDP path. A conversation starts only on the home path. */
static struct route *hello_route(struct link *link)
{
	struct rail *home = link->mesh->home;

	if (link->hello->letter.greeting.conversation && link->paths->silent)
		for (size_t i = 1; i < link->path_count; i++)
			if (link->paths[i].is_udp && !link->paths[i].silent)
				return link->paths[i].route;
	if (!link->route)
		link->route = home->ops->route_between(home, &link->local, &link->remote);
	if (!link->route)
		link_set_error(link, "net.listen has no address that can reach it");
	return link->route;
}

void handshake_run_timer(struct link *link)
{
	struct mesh *mesh = link->mesh;
	struct hello *hello = link->hello;

	if (!link_due(link, hello->retry_ns))
		return;
	struct route *route = hello_route(link);

	if (route)
		post(route, &hello->letter);
	mesh->counters.link_hellos_sent++;
	hello->pause_ns = MIN(MAX(2 * hello->pause_ns, FIRST_RETRY_NS), link_retry_ns(link));
	/* The jitter parts two nodes that keep calling each other at the same moment. */
	hello->retry_ns =
		mesh->now_ns + hello->pause_ns - hello->pause_ns * mesh_draw(mesh, 1) / 1024;
}

static void free_answer(struct mesh *mesh, struct answer *answer)
{
	TAILQ_REMOVE(&mesh->answers, answer, age_entry);
	LIST_REMOVE(answer, hello_entry);
	mesh->answer_count--;
	session_free(answer->letter.session);
	free(answer);
}

static struct answer *find_answer(const struct mesh *mesh, const struct caller *caller)
{
	struct answer *answer;

	LIST_FOREACH(answer, &mesh->answers_by_hello[caller->greeting.session % BUCKETS],
		     hello_entry)
		if (answer->theirs.session == caller->greeting.session &&
		    answer->theirs.node_id == caller->greeting.node_id &&
		    ip_equal(&answer->remote, &caller->arrival->from) &&
		    ip_equal(&answer->local, &caller->arrival->to))
			break;
	return answer;
}

static bool write_welcome(struct mesh *mesh, struct letter *letter, struct caller *caller,
			  uint64_t conversation)
{
	struct session *session = letter->session;
	struct noise_keys keys;

	compose(mesh, &letter->greeting, session ? session->id : 0, conversation);
	bool ok = write_letter(mesh, letter, caller->greeting.session, &caller->noise, &keys) &&
		  (!session || !caller->key || session_set_keys(session, &keys));
	explicit_bzero(&keys, sizeof(keys));
	return ok;
}

static struct answer *make_answer(struct mesh *mesh, struct caller *caller, uint64_t conversation)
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
	if (!session || !write_welcome(mesh, &answer->letter, caller, conversation)) {
		free_answer(mesh, answer);
		return NULL;
	}
	session->answer = answer;
	session->peer_id = answer->theirs.session;
	name_key(session, caller->key);
	return answer;
}

static void reply(struct mesh *mesh, const struct arrival *arrival, const struct letter *letter)
{
	struct rail *home = mesh->home;
	struct route *route = home->ops->route_between(home, &arrival->to, &arrival->from);

	if (!route)
		return;
	post(route, letter);
	home->ops->route_close(route);
}

/* Of two hellos that cross, that of the higher node id is answered. The other is passed over only
 * once, in case ours cannot get through. */
static bool prevails(struct mesh *mesh, const struct caller *caller)
{
	struct link *link = link_find(mesh, &caller->arrival->to, &caller->arrival->from);

	if (!link || !link->hello || link->hello->has_prevailed ||
	    mesh->node_id < caller->greeting.node_id)
		return false;
	link->hello->has_prevailed = true;
	handshake_hurry(link);
	return true;
}

static void answer_caller(struct mesh *mesh, struct caller *caller)
{
	const struct greeting *theirs = &caller->greeting;
	struct answer *answer = find_answer(mesh, caller);

	if (!answer && link_find_conversation(mesh, theirs->node_id, theirs->conversation))
		answer = make_answer(mesh, caller, theirs->conversation);
	else if (!answer && !prevails(mesh, caller))
		answer = make_answer(mesh, caller, mesh_draw(mesh, sizeof(uint64_t)) | 1);
	if (answer)
		reply(mesh, caller->arrival, &answer->letter);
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

static int read_greeting(const struct mesh *mesh, struct greeting *greeting, struct slice body,
			 const uint8_t *payload)
{
	if (mesh->settings.encrypt)
		return greeting_read(greeting, payload, body.len - NOISE_OVERHEAD);
	return greeting_read(greeting, body.bytes, body.len);
}

static void on_hello(struct mesh *mesh, const struct arrival *arrival, struct slice body)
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

	int error = read_greeting(mesh, &caller.greeting, body, payload);
	if (error == -EPROTONOSUPPORT) {
		struct letter refusal = { 0 };

		mesh_refuse(mesh, &arrival->from, &counters->link_bad_version, wrong_version);
		if (write_welcome(mesh, &refusal, &caller, 0))
			reply(mesh, arrival, &refusal);
	} else if (error) {
		mesh_refuse(mesh, &arrival->from, &counters->link_bad_malformed, "a garbled hello");
	} else if (caller.greeting.node_id != mesh->node_id) {
		answer_caller(mesh, &caller);
	}
	explicit_bzero(&caller.noise, sizeof(caller.noise));
}

static void take_welcome(struct link *link, const struct arrival *arrival,
			 const struct greeting *theirs, const struct noise_keys *keys)
{
	struct mesh *mesh = link->mesh;
	struct letter letter = link->hello->letter;
	bool is_rekey = theirs->conversation == link->conversation;

	if (!is_rekey && (!ip_equal(&arrival->from, &link->remote) ||
			  (!ip_is_none(&link->local) && !ip_equal(&arrival->to, &link->local))))
		return;
	link->hello->letter.session = NULL;
	handshake_cancel(link);
	link_touch(link);
	letter.session->caller = NULL;
	letter.session->peer_id = theirs->session;
	if (mesh->settings.encrypt && !session_set_keys(letter.session, keys)) {
		session_free(letter.session);
	} else if (is_rekey) {
		link_rekey(link, letter.session);
		link->wants_keys = false;
		/* The peer takes up the new keys when a packet comes under them. */
		link->lead->lanes[CHANNEL_DATA].ping_due = true;
	} else {
		link_begin_conversation(link, letter.session,
					&(struct meeting){ SIDE_INITIATOR, arrival->to,
							   theirs->conversation, &letter.greeting,
							   theirs, rtt_guess_ns(mesh, &letter) });
	}
}

static void on_welcome(struct link *link, const struct arrival *arrival, struct slice body)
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

	int error = read_greeting(mesh, &theirs, body, payload);
	if (error == -EPROTONOSUPPORT) {
		mesh->counters.link_bad_version++;
		link->wrong_version = true;
		link_set_error(link, wrong_version);
	} else if (error || !theirs.conversation) {
		mesh->counters.link_bad_malformed++;
	} else {
		take_welcome(link, arrival, &theirs, &keys);
	}
	explicit_bzero(&noise, sizeof(noise));
	explicit_bzero(&keys, sizeof(keys));
}

void handshake_on_packet(struct mesh *mesh, const struct arrival *arrival,
			 const struct header *header, struct slice body)
{
	bool is_encrypted = header->type == PACKET_HELLO || header->type == PACKET_WELCOME;
	struct session *session = session_find(mesh, header->session);

	if (is_encrypted != mesh->settings.encrypt)
		mesh_refuse(mesh, &arrival->from, &mesh->counters.link_bad_security,
			    "it has another net.security");
	else if (header->type == PACKET_HELLO || header->type == PACKET_CLEAR_HELLO)
		on_hello(mesh, arrival, body);
	else if (session && session->caller)
		on_welcome(session->caller, arrival, body);
}

static bool take_answer(struct mesh *mesh, const struct answer *answer, struct session *session)
{
	const struct greeting *ours = &answer->letter.greeting, *theirs = &answer->theirs;
	bool is_rekey = ours->conversation == theirs->conversation;
	struct link *link =
		is_rekey ? link_find_conversation(mesh, theirs->node_id, theirs->conversation)
			 : link_get(mesh, &answer->local, &answer->remote);

	if (!link || answer->serial < link->serial) {
		session_free(session);
		return false;
	}
	if (is_rekey) {
		link_rekey(link, session);
		return true;
	}
	return link_begin_conversation(link, session,
				       &(struct meeting){ SIDE_RESPONDER, answer->local,
							  ours->conversation, ours, theirs,
							  rtt_guess_ns(mesh, &answer->letter) });
}

bool handshake_confirm(struct mesh *mesh, struct session *session)
{
	struct answer *answer = session->answer;

	session->answer = NULL;
	answer->letter.session = NULL;
	bool taken = take_answer(mesh, answer, session);

	free_answer(mesh, answer);
	return taken;
}

void handshake_drop_answers(struct mesh *mesh, uint64_t before_ns)
{
	struct answer *answer;

	while ((answer = TAILQ_FIRST(&mesh->answers)) && answer->letter.written_ns < before_ns)
		free_answer(mesh, answer);
}

void handshake_expire_answers(struct mesh *mesh)
{
	if (handshake_answers_deadline(mesh) <= mesh->now_ns)
		handshake_drop_answers(mesh, mesh->now_ns - ANSWER_LIFE_NS + 1);
}

uint64_t handshake_answers_deadline(const struct mesh *mesh)
{
	const struct answer *oldest = TAILQ_FIRST(&mesh->answers);

	return oldest ? oldest->letter.written_ns + ANSWER_LIFE_NS : NEVER;
}
