#include "daemon/link/handshake/initiator.h"
#include "daemon/link/handshake/message.h"

#include <errno.h>

struct hello {
	struct handshaker *handshaker;
	struct handshake_message message;
	struct noise noise;
};

struct hello *hello_new(struct handshaker *handshaker, const struct greeting *greeting, void *owner,
			uint64_t now_ns)
{
	const struct handshake_key *key = handshaker->key_count ? handshaker->keys : NULL;
	struct hello *hello = key || !handshaker->encrypt ? malloc(sizeof(*hello)) : NULL;

	if (!hello)
		return NULL;
	*hello = (struct hello){ handshaker, { .greeting = *greeting, .written_ns = now_ns } };
	if (key)
		hello->noise = key->start;
	if (!message_open_session(handshaker, &hello->message, key) ||
	    !message_write(handshaker, &hello->message, 0, &hello->noise, NULL)) {
		hello_free(hello);
		return NULL;
	}
	session_set_owner(hello->message.session, SESSION_CALLING, owner);
	return hello;
}

void hello_free(struct hello *hello)
{
	if (!hello)
		return;
	session_free(hello->message.session);
	explicit_bzero(&hello->noise, sizeof(hello->noise));
	free(hello);
}

bool hello_asks(const struct hello *hello, const struct greeting *greeting)
{
	return hello->message.greeting.connection == greeting->connection &&
	       hello->message.greeting.features == greeting->features;
}

void hello_send(struct hello *hello, struct route *route, bool is_detour)
{
	uint8_t *packet = hello->message.packet;

	header_write(packet, &(struct header){ .type = packet[0], .lane = is_detour });
	message_send(&hello->message, route);
	hello->handshaker->counters.link_hellos_sent++;
}

int hello_read_welcome(const struct hello *hello, const struct arrival *arrival, struct slice body,
		       uint64_t now_ns, struct handshake_result *result, struct noise_keys *keys)
{
	struct handshaker *handshaker = hello->handshaker;
	struct handshake_counters *counters = &handshaker->counters;
	struct noise noise = hello->noise;
	uint8_t payload[PACKET_MAX];
	int error = handshaker->encrypt ? noise_read_answer(&noise, body, payload, keys) : 0;

	explicit_bzero(&noise, sizeof(noise));
	if (error) {
		handshaker_refuse(handshaker, &arrival->from, &counters->link_bad_key,
				  "a forged welcome", now_ns);
		return error;
	}
	*result = (struct handshake_result){
		.initiated = true,
		.ends = arrival_ends(arrival),
		.ours = hello->message.greeting,
		.rtt_guess_ns = message_rtt_guess_ns(&hello->message, now_ns),
	};
	error = message_read_greeting(handshaker, &result->theirs, body, payload);
	if (!error && !result->theirs.connection)
		error = -EBADMSG;
	counters->link_bad_version += error == -EPROTONOSUPPORT;
	counters->link_bad_malformed += error == -EBADMSG;
	return error;
}

bool hello_finish(struct hello *hello, const struct noise_keys *keys,
		  struct handshake_result *result)
{
	bool has_keys = session_start(hello->message.session, result->theirs.session,
				      hello->handshaker->encrypt ? keys : NULL);

	if (has_keys) {
		result->session = hello->message.session;
		hello->message.session = NULL;
	}
	hello_free(hello);
	return has_keys;
}
