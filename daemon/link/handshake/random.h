/* The link's only source of chance, so that a simulation can seed it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct mesh_random {
	/* Must be fit for keys. */
	void (*fill)(struct mesh_random *random, void *bytes, size_t len);
};

static inline uint64_t random_draw(struct mesh_random *random, size_t bytes)
{
	uint8_t drawn[sizeof(uint64_t)];
	uint64_t value = 0;

	random->fill(random, drawn, bytes);
	for (size_t i = 0; i < bytes; i++)
		value = value << 8 | drawn[i];
	return value;
}
