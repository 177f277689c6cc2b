#include "daemon/link/paths/rails.h"
#include "daemon/base/util.h"

_Static_assert((int)RAIL_ADDRESS_MAX == GREETING_ADDRESS_MAX, "a greeting holds any address");

bool rails_add(struct rails *rails, struct rail *rail)
{
	if (rails->count == GREETING_RAILS_MAX)
		return false;
	rails->offered[rails->count++] = rail;
	return true;
}

int rails_find(const struct rails *rails, const struct rail *rail)
{
	for (size_t i = 0; i < rails->count; i++)
		if (rails->offered[i] == rail)
			return (int)i;
	return -1;
}

void rails_remove(struct rails *rails, size_t index)
{
	for (rails->count--; index < rails->count; index++)
		rails->offered[index] = rails->offered[index + 1];
}

static struct greeting_rail describe(const struct rails *rails, const struct rail *rail)
{
	struct greeting_rail out = { .kind = (uint8_t)rail->info.kind,
				     .tier = (uint8_t)rail->info.tier,
				     .polled = rail->wait_fd < 0,
				     .prefix_bits = rail->info.prefix_bits,
				     .speed_mbps = rail->info.speed_mbps,
				     .packet_max = (uint16_t)MIN(rail->info.packet_max, PACKET_MAX),
				     .address_len = rail->info.address_len };

	while (rails->offered[out.device]->info.kind != rail->info.kind ||
	       strcmp(rails->offered[out.device]->name, rail->name) != 0)
		out.device++;
	memcpy(out.ip, rail->info.ip.bytes, IP_LEN);
	memcpy(out.address, rail->info.address, out.address_len);
	return out;
}

void rails_describe(const struct rails *rails, struct greeting *greeting, size_t len_max)
{
	size_t len = GREETING_FIXED_LEN;

	for (size_t i = 0; i < rails->count; i++) {
		len += GREETING_RAIL_FIXED_LEN + rails->offered[i]->info.address_len;
		if (len <= len_max)
			greeting->rails[greeting->rail_count++] =
				describe(rails, rails->offered[i]);
	}
}

struct rail_info rail_info_of(const struct greeting_rail *rail)
{
	struct rail_info info = { .kind = rail->kind,
				  .tier = rail->tier,
				  .prefix_bits = rail->prefix_bits,
				  .speed_mbps = rail->speed_mbps,
				  .packet_max = rail->packet_max,
				  .address_len = rail->address_len };

	memcpy(info.ip.bytes, rail->ip, IP_LEN);
	memcpy(info.address, rail->address, rail->address_len);
	return info;
}
