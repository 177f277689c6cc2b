#include "daemon/link/handshake/message.h"

#define RTT_GUESS_MIN_NS USEC(100)
#define RTT_GUESS_MAX_NS MSEC(250)

bool message_open_session(struct handshaker *handshaker, struct handshake_message *message,
			  const struct handshake_key *key)
{
	uint32_t id = (uint32_t)random_draw(handshaker->random, sizeof(uint64_t));

	message->session = session_new(&handshaker->sessions, id, key ? key->key.fingerprint : "");
	return message->session;
}

bool message_write(struct handshaker *handshaker, struct handshake_message *message,
		   uint32_t to_session, struct noise *noise, struct noise_keys *keys)
{
	struct greeting *greeting = &message->greeting;
	uint8_t payload[GREETING_MAX], *body = message->packet + HEADER_LEN;
	uint8_t type = handshaker->encrypt ? (keys ? PACKET_WELCOME : PACKET_HELLO)
					   : (keys ? PACKET_CLEAR_WELCOME : PACKET_CLEAR_HELLO);
	struct secret ephemeral;

	greeting->version = PROTOCOL_VERSION;
	greeting->session = message->session ? message->session->id : 0;
	greeting->node_id = handshaker->node_id;
	greeting->first_number = (uint32_t)random_draw(handshaker->random, sizeof(uint32_t));
	struct slice plain = { payload, greeting_write(payload, greeting) };

	header_write(message->packet, &(struct header){ .type = type, .session = to_session });
	message->len = HEADER_LEN + plain.len;
	if (!handshaker->encrypt) {
		memcpy(body, payload, plain.len);
		return true;
	}
	message->len += NOISE_OVERHEAD;
	handshaker->random->fill(handshaker->random, &ephemeral, sizeof(ephemeral));
	int error = keys ? noise_write_answer(noise, &ephemeral, plain, body, keys)
			 : noise_write_hello(noise, &ephemeral, plain, body);
	explicit_bzero(&ephemeral, sizeof(ephemeral));
	return !error;
}

void message_send(const struct handshake_message *message, struct route *route)
{
	struct rail *rail = route->rail;
	struct burst burst;

	if (!rail->ops->claim(route, CHANNEL_DATA, message->len, &burst))
		return;
	memcpy(burst.base, message->packet, message->len);
	rail->ops->send(route, CHANNEL_DATA, 1, message->len);
	rail->ops->flush(rail);
}

uint64_t message_rtt_guess_ns(const struct handshake_message *message, uint64_t now_ns)
{
	return MIN(MAX(now_ns - message->written_ns, RTT_GUESS_MIN_NS), RTT_GUESS_MAX_NS);
}

int message_read_greeting(const struct handshaker *handshaker, struct greeting *greeting,
			  struct slice body, const uint8_t *payload)
{
	if (handshaker->encrypt)
		return greeting_read(greeting, payload, body.len - NOISE_OVERHEAD);
	return greeting_read(greeting, body.bytes, body.len);
}
