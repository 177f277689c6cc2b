#include "daemon/link/handshake/message.h"

#define RTT_GUESS_MIN_NS USEC(100)
#define RTT_GUESS_MAX_NS MSEC(250)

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

void letter_compose(struct mesh *mesh, struct greeting *greeting, uint32_t session,
		    uint64_t connection)
{
	*greeting = (struct greeting){
		.version = PROTOCOL_VERSION,
		.session = session,
		.node_id = mesh->node_id,
		.connection = connection,
		.first_number = (uint32_t)mesh_draw(mesh, sizeof(greeting->first_number)),
		.flags = (mesh->settings.udp_data ? GREETING_UDP_DATA : 0) |
			 (mesh->settings.compare_subnet ? GREETING_COMPARE_SUBNET : 0),
		.rail_count = (uint8_t)mesh->rail_count,
	};
	for (size_t i = 0; i < mesh->rail_count; i++)
		greeting->rails[i] = describe_rail(mesh, i);
}

bool letter_write(struct mesh *mesh, struct letter *letter, uint32_t to_session,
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

void letter_post(struct route *route, const struct letter *letter)
{
	struct rail *rail = route->rail;
	struct burst burst;

	if (!rail->ops->claim(route, CHANNEL_DATA, letter->len, &burst))
		return;
	memcpy(burst.base, letter->packet, letter->len);
	rail->ops->send(route, CHANNEL_DATA, 1, letter->len);
	rail->ops->flush(rail);
}

uint64_t letter_rtt_guess_ns(const struct mesh *mesh, const struct letter *letter)
{
	return MIN(MAX(mesh->now_ns - letter->written_ns, RTT_GUESS_MIN_NS), RTT_GUESS_MAX_NS);
}

int letter_read_greeting(const struct mesh *mesh, struct greeting *greeting, struct slice body,
			 const uint8_t *payload)
{
	if (mesh->settings.encrypt)
		return greeting_read(greeting, payload, body.len - NOISE_OVERHEAD);
	return greeting_read(greeting, body.bytes, body.len);
}
