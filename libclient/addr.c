/* Addresses as text, as bytes, and as keys. */
#include "libclient/base/addr.h"
#include "libclient/base/names.h"

#include <arpa/inet.h>
#include <endian.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { V4_OFFSET = 12 };

static const uint8_t v4_mapped[V4_OFFSET] = { [10] = 0xff, [11] = 0xff };
static const uint8_t zeros[16];

static void set_v4(struct xport_addr *addr, const struct in_addr *ip)
{
	memcpy(addr->node, v4_mapped, V4_OFFSET);
	memcpy(addr->node + V4_OFFSET, ip, sizeof(*ip));
}

static bool is_v4(const struct xport_addr *addr)
{
	return !memcmp(addr->node, v4_mapped, V4_OFFSET);
}

static bool is_unspecified(const struct xport_addr *addr)
{
	return is_v4(addr) ? !memcmp(addr->node + V4_OFFSET, zeros, 4)
			   : !memcmp(addr->node, zeros, sizeof(zeros));
}

static int resolve(struct xport_addr *addr, const char *name)
{
	struct addrinfo hints = { .ai_socktype = SOCK_DGRAM }, *found;
	int r = getaddrinfo(name, NULL, &hints, &found);

	if (r)
		return r == EAI_MEMORY ? -ENOMEM : -ENXIO;
	if (found->ai_family == AF_INET)
		set_v4(addr, &((const struct sockaddr_in *)found->ai_addr)->sin_addr);
	else
		memcpy(addr->node, &((const struct sockaddr_in6 *)found->ai_addr)->sin6_addr, 16);
	freeaddrinfo(found);
	return 0;
}

static int parse_node(struct xport_addr *addr, char *host)
{
	static const char name_characters[] = "abcdefghijklmnopqrstuvwxyz"
					      "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
	size_t len = strlen(host);
	struct in_addr v4;

	if (host[0] == '[' && host[len - 1] == ']') {
		host[len - 1] = '\0';
		return inet_pton(AF_INET6, host + 1, addr->node) == 1 ? 0 : -EINVAL;
	}
	if (inet_pton(AF_INET, host, &v4) == 1) {
		set_v4(addr, &v4);
		return 0;
	}
	/* The resolver would take "10.1" or "010.0.0.1" for some other node. */
	if (strspn(host, name_characters) != len || strspn(host, "0123456789.") == len ||
	    inet_aton(host, &v4))
		return -EINVAL;
	return resolve(addr, host);
}

/* The host is the @len bytes at @text, with any user before it. */
static int parse_user_and_node(struct xport_addr *addr, const char *text, size_t len)
{
	const char *at = memrchr(text, '@', len);
	size_t skipped = at ? at + 1 - text : 0;
	char host[NI_MAXHOST];
	uint32_t uid;

	if (len == skipped || len - skipped >= sizeof(host))
		return -EINVAL;
	if (at) {
		int r = name_resolve(NAME_USER, text, at - text, &uid);
		if (r < 0)
			return r;
		addr_set_user_tag(addr, user_tag(uid));
	}
	snprintf(host, sizeof(host), "%.*s", (int)(len - skipped), text + skipped);
	if (!strcasecmp(host, "local"))
		return 0;

	int r = parse_node(addr, host);
	return !r && is_unspecified(addr) ? -EINVAL : r;
}

static int parse_port_and_topic(struct xport_addr *addr, const char *text)
{
	const char *slash = strchrnul(text, '/');
	uint32_t port, topic = 0;

	/* A topic has a port's range, and no name. */
	if (*slash && (slash[1 + strspn(slash + 1, "0123456789")] ||
		       name_resolve(NAME_PORT, slash + 1, strlen(slash + 1), &topic) < 0))
		return -EINVAL;

	int r = name_resolve(NAME_PORT, text, slash - text, &port);
	if (r < 0)
		return r;
	addr->port = (uint16_t)port;
	addr->reserved[0] = (uint16_t)topic;
	return 0;
}

int xport_addr_parse(struct xport_addr *addr, const char *text)
{
	const char *colon = addr && text ? strrchr(text, ':') : NULL;
	struct xport_addr parsed = { 0 };
	int r = colon && !strchr(colon, ']') ? parse_port_and_topic(&parsed, colon + 1) : -EINVAL;

	if (!r)
		r = parse_user_and_node(&parsed, text, colon - text);
	if (!r)
		*addr = parsed;
	return r;
}

int xport_addr_format(const struct xport_addr *addr, char *text, size_t cap)
{
	char user[16] = "", node[INET6_ADDRSTRLEN] = "local", topic[8] = "";
	bool bracketed = false;

	if (!addr || !text)
		return -EINVAL;
	if (addr_required_user(addr))
		snprintf(user, sizeof(user), "%u@", addr_user_tag(addr) - 1);
	if (is_v4(addr))
		inet_ntop(AF_INET, addr->node + V4_OFFSET, node, sizeof(node));
	else if (!is_unspecified(addr))
		bracketed = inet_ntop(AF_INET6, addr->node, node, sizeof(node));
	if (addr_topic(addr))
		snprintf(topic, sizeof(topic), "/%u", addr_topic(addr));

	int len = snprintf(text, cap, bracketed ? "%s[%s]:%u%s" : "%s%s:%u%s", user, node,
			   addr->port, topic);
	return (size_t)len < cap ? len : -ENOSPC;
}

int xport_addr_user(const struct xport_addr *from, uid_t *user)
{
	if (!from || !user)
		return -EINVAL;
	if (!addr_user_tag(from))
		return -ENOENT;
	*user = addr_user_tag(from) - 1;
	return 0;
}

/* The packed form is the struct's, little-endian. Swapping is its own inverse. */
static struct xport_addr swap_little_endian(struct xport_addr addr)
{
	addr.incarnation = htole64(addr.incarnation);
	addr.port = htole16(addr.port);
	addr.reserved[0] = htole16(addr.reserved[0]);
	addr_set_user_tag(&addr, htole32(addr_user_tag(&addr)));
	return addr;
}

void xport_addr_pack(const struct xport_addr *addr, uint8_t bytes[XPORT_ADDR_BYTES])
{
	struct xport_addr packed = swap_little_endian(*addr);

	_Static_assert(sizeof(packed) == XPORT_ADDR_BYTES, "no padding");
	memcpy(bytes, &packed, sizeof(packed));
}

int xport_addr_unpack(struct xport_addr *addr, const uint8_t bytes[XPORT_ADDR_BYTES])
{
	struct xport_addr packed;

	if (!addr || !bytes)
		return -EINVAL;
	memcpy(&packed, bytes, sizeof(packed));
	if (!packed.port)
		return -EINVAL;
	*addr = swap_little_endian(packed);
	return 0;
}

static int order_of(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

int xport_addr_compare(const struct xport_addr *a, const struct xport_addr *b)
{
	if (!a || !b)
		return order_of(a != NULL, b != NULL);

	int order = memcmp(a->node, b->node, sizeof(a->node));
	if (!order)
		order = order_of(a->port, b->port);
	if (!order)
		order = order_of(addr_topic(a), addr_topic(b));
	return order ? order : order_of(a->incarnation, b->incarnation);
}

uint64_t xport_addr_hash(const struct xport_addr *addr)
{
	struct place place = addr ? place_of(addr) : (struct place){ 0 };

	return hash_words(&place, sizeof(place));
}
