/* A node's address. IPv4 is held as IPv4-mapped IPv6; all zero is "none". */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { V4_OFFSET = 12 };

struct ip {
	uint8_t bytes[16];
};

struct ip_text {
	char text[INET6_ADDRSTRLEN];
};

static inline bool ip_equal(const struct ip *a, const struct ip *b)
{
	return !memcmp(a, b, sizeof(*a));
}

bool ip_is_none(const struct ip *ip);
bool ip_is_v4(const struct ip *ip);
bool ip_is_link_local(const struct ip *ip);
/* @prefix_bits counts over all 128 bits: an IPv4 /24 is 120. */
bool ip_same_subnet(const struct ip *a, const struct ip *b, unsigned prefix_bits);
bool ip_parse(struct ip *ip, const char *text);
struct ip_text ip_format(const struct ip *ip);
/* The same, but no address means this node: "local". */
struct ip_text ip_format_node(const struct ip *ip);
/* False unless @address is AF_INET or AF_INET6. */
bool ip_from_sockaddr(struct ip *ip, const struct sockaddr *address);
