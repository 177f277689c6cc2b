/* What guards a packet in clear text: against damage, and not against forgery. */
#pragma once

#include "proto/packet.h"

/* On x86 this picks the processor's widest vectors, which are three times as fast. */
#if __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

enum { CHECKSUM_LEN = 8 };

/* Writes the checksum of the @len bytes at @packet just after them. */
static inline void checksum_append(uint8_t *packet, size_t len)
{
	wire_store(packet + len, XXH3_64bits(packet, len), CHECKSUM_LEN);
}

static inline bool checksum_follows(const uint8_t *packet, size_t len)
{
	return wire_load(packet + len, CHECKSUM_LEN) == XXH3_64bits(packet, len);
}
