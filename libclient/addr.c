/* Addresses as text, and as keys. */
#include "libclient/base/addr.h"

#include <arpa/inet.h>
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

int xport_addr_parse(struct xport_addr *addr, const char *text)
{
	const char *colon = addr && text ? strrchr(text, ':') : NULL;
	struct xport_addr parsed = { 0 };
	char host[NI_MAXHOST];

	if (!colon || colon == text || (size_t)(colon - text) >= sizeof(host) ||
	    strspn(colon + 1, "0123456789") != strlen(colon + 1))
		return -EINVAL;

	unsigned long port = strtoul(colon + 1, NULL, 10);
	if (!port || port > UINT16_MAX)
		return -EINVAL;
	parsed.port = (uint16_t)port;
	snprintf(host, sizeof(host), "%.*s", (int)(colon - text), text);
	if (strcasecmp(host, "local") != 0) {
		int r = parse_node(&parsed, host);
		if (r < 0 || is_unspecified(&parsed))
			return r < 0 ? r : -EINVAL;
	}
	*addr = parsed;
	return 0;
}

int xport_addr_format(const struct xport_addr *addr, char *text, size_t cap)
{
	char node[INET6_ADDRSTRLEN] = "local";
	bool bracketed = false;

	if (!addr || !text)
		return -EINVAL;
	if (is_v4(addr))
		inet_ntop(AF_INET, addr->node + V4_OFFSET, node, sizeof(node));
	else if (!is_unspecified(addr))
		bracketed = inet_ntop(AF_INET6, addr->node, node, sizeof(node));

	int len = snprintf(text, cap, bracketed ? "[%s]:%u" : "%s:%u", node, addr->port);
	return (size_t)len < cap ? len : -ENOSPC;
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
	return order ? order : order_of(a->incarnation, b->incarnation);
}

uint64_t xport_addr_hash(const struct xport_addr *addr)
{
	struct place place = addr ? place_of(addr) : (struct place){ 0 };

	return hash_words(&place, sizeof(place));
}
