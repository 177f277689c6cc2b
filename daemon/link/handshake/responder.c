#include "daemon/link/handshake/responder.h"
#include "daemon/link/handshake/message.h"

#include <errno.h>

enum {
	HALF_OPEN_MAX = 8192,
	/* So that a hello replayed from many addresses costs little curve arithmetic. */
	COPIES_MAX = 4,
	/* Reading a hello costs one token, and the curve arithmetic of a welcome this many. */
	WELCOME_TOKENS = 16,
};

#define HALF_OPEN_LIFE_NS SEC(3)

/* A token stands for about 6 us. The burst lets a thousand nodes call at once. */
static const struct token_rate rates[SOURCE_CLASSES] = {
	[SOURCE_PEER] = { .per_second = 4000, .burst = 20000 },
	[SOURCE_UNKNOWN] = { .per_second = 4000, .burst = 20000 },
	[SOURCE_SUSPECT] = { .per_second = 500, .burst = 500 },
};

struct half_open {
	TAILQ_ENTRY(half_open) age_entry;
	LIST_ENTRY(half_open) hello_entry;
	struct handshake_message welcome;
	struct greeting theirs;
	struct ends came_by, link_ends;
	enum source_class source;
	uint64_t serial;
};

/* A hello while it is being answered. */
struct incoming {
	struct ends came_by;
	bool is_detour;
	enum source_class source;
	uint64_t now_ns;
	const struct handshake_key *key;
	struct noise noise;
	struct greeting greeting;
};

void responder_init(struct responder *responder, struct handshaker *handshaker, struct rail *home,
		    responder_greet_fn *greet)
{
	*responder = (struct responder){ handshaker, home, greet };
	TAILQ_INIT(&responder->by_age);
}

static void half_open_free(struct responder *responder, struct half_open *half_open)
{
	TAILQ_REMOVE(&responder->by_age, half_open, age_entry);
	LIST_REMOVE(half_open, hello_entry);
	responder->count--;
	session_free(half_open->welcome.session);
	free(half_open);
}

/* Also counts the welcomes that this very hello has had at other addresses. */
static struct half_open *half_open_find(const struct responder *responder,
					const struct incoming *hello, unsigned *copies)
{
	const struct greeting *theirs = &hello->greeting;
	struct half_open *half_open;

	*copies = 0;
	LIST_FOREACH(half_open, &responder->by_hello[theirs->session % HALF_OPEN_BUCKETS],
		     hello_entry) {
		if (half_open->theirs.session != theirs->session ||
		    half_open->theirs.node_id != theirs->node_id)
			continue;
		if (ends_equal(&half_open->came_by, &hello->came_by))
			break;
		++*copies;
	}
	return half_open;
}

static bool write_welcome(struct responder *responder, struct handshake_message *welcome,
			  struct incoming *hello)
{
	uint32_t peer_id = hello->greeting.session;
	struct noise_keys keys;
	bool ok = message_write(responder->handshaker, welcome, peer_id, &hello->noise, &keys) &&
		  (!welcome->session ||
		   session_start(welcome->session, peer_id, hello->key ? &keys : NULL));

	explicit_bzero(&keys, sizeof(keys));
	token_bucket_take(&responder->shares[hello->source], rates[hello->source], WELCOME_TOKENS,
			  hello->now_ns);
	return ok;
}

static struct half_open *half_open_new(struct responder *responder, struct incoming *hello,
				       const struct ends *link_ends, const struct greeting *ours)
{
	if (responder->count == HALF_OPEN_MAX)
		half_open_free(responder, TAILQ_FIRST(&responder->by_age));

	struct half_open *half_open = malloc(sizeof(*half_open));
	if (!half_open)
		return NULL;
	*half_open =
		(struct half_open){ .welcome = { .greeting = *ours, .written_ns = hello->now_ns },
				    .theirs = hello->greeting,
				    .came_by = hello->came_by,
				    .link_ends = *link_ends,
				    .source = hello->source,
				    .serial = ++responder->handshaker->serial };
	TAILQ_INSERT_TAIL(&responder->by_age, half_open, age_entry);
	LIST_INSERT_HEAD(&responder->by_hello[hello->greeting.session % HALF_OPEN_BUCKETS],
			 half_open, hello_entry);
	responder->count++;
	if (!message_open_session(responder->handshaker, &half_open->welcome, hello->key) ||
	    !write_welcome(responder, &half_open->welcome, hello)) {
		half_open_free(responder, half_open);
		return NULL;
	}
	session_set_owner(half_open->welcome.session, SESSION_HALF_OPEN, half_open);
	return half_open;
}

static struct half_open *admit(struct responder *responder, struct incoming *hello)
{
	struct ends link_ends = hello->came_by;
	struct greeting ours = { 0 };

	if (hello->is_detour) {
		link_ends = (struct ends){ 0 };
		memcpy(link_ends.local.bytes, hello->greeting.to, IP_LEN);
		memcpy(link_ends.remote.bytes, hello->greeting.from, IP_LEN);
	}
	if (ip_is_none(&link_ends.remote) || (hello->is_detour && ip_is_none(&link_ends.local)) ||
	    !responder->greet(responder, &link_ends, &hello->greeting, &ours))
		return NULL;
	ours.features |= hello->is_detour ? GREETING_DETOUR : 0;
	if (!ours.connection)
		ours.connection = random_draw(responder->handshaker->random, sizeof(uint64_t)) | 1;
	return half_open_new(responder, hello, &link_ends, &ours);
}

static void reply(struct responder *responder, const struct incoming *hello,
		  const struct handshake_message *welcome)
{
	struct rail *home = responder->home;
	struct route *route = home->ops->route_between(home, &hello->came_by);

	if (!route)
		return;
	message_send(welcome, route);
	home->ops->route_close(route);
}

static void answer(struct responder *responder, struct incoming *hello)
{
	unsigned copies;
	struct half_open *half_open = half_open_find(responder, hello, &copies);

	if (!half_open && copies < COPIES_MAX &&
	    hello->greeting.node_id != responder->handshaker->node_id)
		half_open = admit(responder, hello);
	if (half_open)
		reply(responder, hello, &half_open->welcome);
	else
		responder->handshaker->counters.link_handshakes_ignored++;
}

static bool try_keys(const struct handshaker *handshaker, struct incoming *hello, struct slice body,
		     uint8_t *payload)
{
	for (size_t i = 0; i < handshaker->key_count && !hello->key; i++) {
		hello->noise = handshaker->keys[i].start;
		if (!noise_read_hello(&hello->noise, body, payload))
			hello->key = &handshaker->keys[i];
	}
	return hello->key;
}

static void refuse(struct handshaker *handshaker, const struct incoming *hello, uint64_t *counter,
		   const char *cause)
{
	handshaker_refuse(handshaker, &hello->came_by.remote, counter, cause, hello->now_ns);
}

static void read_hello(struct responder *responder, struct incoming *hello, struct slice body)
{
	struct handshaker *handshaker = responder->handshaker;
	struct handshake_counters *counters = &handshaker->counters;
	uint8_t payload[PACKET_MAX];

	/* Neither end can tell which of the two has the wrong key. */
	if (handshaker->encrypt && !try_keys(handshaker, hello, body, payload)) {
		refuse(handshaker, hello, &counters->link_bad_key,
		       "its key and this node's differ; compare their fingerprints");
		return;
	}
	int error = message_read_greeting(handshaker, &hello->greeting, body, payload);

	if (error == -EPROTONOSUPPORT) {
		struct handshake_message refusal = { 0 };

		refuse(handshaker, hello, &counters->link_bad_version, WRONG_VERSION);
		if (write_welcome(responder, &refusal, hello))
			reply(responder, hello, &refusal);
	} else if (error) {
		refuse(handshaker, hello, &counters->link_bad_malformed, "a garbled hello");
	} else if (ip_is_link_local(&hello->came_by.remote)) {
		refuse(handshaker, hello, &counters->link_handshakes_ignored, LINK_LOCAL);
	} else {
		answer(responder, hello);
	}
}

void responder_on_hello(struct responder *responder, const struct arrival *arrival,
			const struct header *header, struct slice body, bool is_peer,
			uint64_t now_ns)
{
	struct handshaker *handshaker = responder->handshaker;
	struct incoming hello = { .came_by = arrival_ends(arrival),
				  .is_detour = header->lane,
				  .source = is_peer ? SOURCE_PEER : SOURCE_UNKNOWN,
				  .now_ns = now_ns };

	if (bad_sources_suspect(&handshaker->bad_sources, &arrival->from, now_ns))
		hello.source = SOURCE_SUSPECT;
	if (token_bucket_try(&responder->shares[hello.source], rates[hello.source], now_ns))
		read_hello(responder, &hello, body);
	else
		handshaker->counters.link_hellos_shed++;
	explicit_bzero(&hello.noise, sizeof(hello.noise));
}

void responder_confirm(struct responder *responder, struct session *session, uint64_t now_ns,
		       struct handshake_result *result)
{
	struct half_open *half_open = session->owner;

	*result = (struct handshake_result){
		.session = session,
		.ends = half_open->link_ends,
		.ours = half_open->welcome.greeting,
		.theirs = half_open->theirs,
		.rtt_guess_ns = message_rtt_guess_ns(&half_open->welcome, now_ns),
		.serial = half_open->serial,
	};
	token_bucket_refund(&responder->shares[half_open->source], rates[half_open->source],
			    1 + WELCOME_TOKENS);
	half_open->welcome.session = NULL;
	half_open_free(responder, half_open);
}

void responder_expire(struct responder *responder, uint64_t now_ns)
{
	while (responder->count && responder_deadline(responder) <= now_ns)
		half_open_free(responder, TAILQ_FIRST(&responder->by_age));
}

uint64_t responder_deadline(const struct responder *responder)
{
	const struct half_open *oldest = TAILQ_FIRST(&responder->by_age);

	return oldest ? oldest->welcome.written_ns + HALF_OPEN_LIFE_NS : NEVER;
}
