#include "daemon/base/ip.h"

#include <arpa/inet.h>

static const struct ip v4_mapped = { { [10] = 0xff, [11] = 0xff } };

bool ip_is_none(const struct ip *ip)
{
	return ip_equal(ip, &(struct ip){ 0 });
}

bool ip_is_v4(const struct ip *ip)
{
	return !memcmp(ip, &v4_mapped, V4_OFFSET);
}

bool ip_is_link_local(const struct ip *ip)
{
	return ip_same_subnet(ip, &(struct ip){ { 0xfe, 0x80 } }, 10);
}

bool ip_same_subnet(const struct ip *a, const struct ip *b, unsigned prefix_bits)
{
	unsigned whole = prefix_bits / 8, rest = prefix_bits % 8;

	if (prefix_bits >= 128)
		return ip_equal(a, b);
	return !memcmp(a, b, whole) && !((a->bytes[whole] ^ b->bytes[whole]) >> (8 - rest));
}

bool ip_parse(struct ip *ip, const char *text)
{
	*ip = v4_mapped;
	return inet_pton(AF_INET, text, ip->bytes + V4_OFFSET) == 1 ||
	       inet_pton(AF_INET6, text, ip->bytes) == 1;
}

struct ip_text ip_format(const struct ip *ip)
{
	struct ip_text out;

	if (ip_is_v4(ip))
		inet_ntop(AF_INET, ip->bytes + V4_OFFSET, out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, ip->bytes, out.text, sizeof(out.text));
	return out;
}

struct ip_text ip_format_node(const struct ip *ip)
{
	return ip_is_none(ip) ? (struct ip_text){ "local" } : ip_format(ip);
}

bool ip_from_sockaddr(struct ip *ip, const struct sockaddr *address)
{
	*ip = v4_mapped;
	if (address->sa_family == AF_INET)
		memcpy(ip->bytes + V4_OFFSET, &((const struct sockaddr_in *)address)->sin_addr, 4);
	else if (address->sa_family == AF_INET6)
		memcpy(ip->bytes, &((const struct sockaddr_in6 *)address)->sin6_addr, 16);
	else
		return false;
	return true;
}
