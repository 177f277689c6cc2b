/* What the library needs of addresses beyond the public calls. */
#pragma once

#include "libclient/xport.h"

#include <stdbool.h>
#include <string.h>

/* A node and port, whoever holds it: the key of the tables of flows. */
struct place {
	uint64_t node[2];
	uint64_t port;
};

static inline struct place place_of(const struct xport_addr *addr)
{
	struct place place = { .port = addr->port };

	memcpy(place.node, addr->node, sizeof(place.node));
	return place;
}

/* Mixes @len bytes, a multiple of 8. */
static inline uint64_t hash_words(const void *words, size_t len)
{
	uint64_t hash = 0, word;

	for (size_t at = 0; at < len; at += sizeof(word)) {
		memcpy(&word, (const char *)words + at, sizeof(word));
		hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
		hash ^= hash >> 32;
	}
	return hash;
}

static inline bool addr_same(const struct xport_addr *a, const struct xport_addr *b)
{
	return !memcmp(a, b, sizeof(*a));
}

static inline bool addr_is_local(const struct xport_addr *addr)
{
	return !memcmp(addr->node, (const uint8_t[16]){ 0 }, sizeof(addr->node));
}

/* The reserved words are laid out as in struct peer_address. */
static inline uint16_t addr_topic(const struct xport_addr *addr)
{
	return addr->reserved[0];
}

static inline uint32_t addr_user_tag(const struct xport_addr *addr)
{
	uint32_t tag;

	memcpy(&tag, &addr->reserved[1], sizeof(tag));
	return tag;
}

static inline void addr_set_user_tag(struct xport_addr *addr, uint32_t tag)
{
	memcpy(&addr->reserved[1], &tag, sizeof(tag));
}

/* The user tag that a receiver must have. An incarnation names its endpoint exactly already. */
static inline uint32_t addr_required_user(const struct xport_addr *addr)
{
	return addr->incarnation ? 0 : addr_user_tag(addr);
}

static inline bool addr_valid(const struct xport_addr *addr)
{
	return addr && addr->port && !addr_topic(addr);
}

static inline bool addr_is_feed(const struct xport_addr *addr)
{
	return addr && addr->port && addr_topic(addr);
}

/* A send to another address than the last one waits for this, so it is not uthash's own. */
#define HASH_FUNCTION(key, len, hash) ((hash) = (unsigned)hash_words(key, len))
#include <uthash.h>
