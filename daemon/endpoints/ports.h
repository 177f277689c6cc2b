/* Which endpoint holds each port of this node. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct config;
struct endpoint;

/* Starts zeroed. */
struct ports {
	struct endpoint *holders[UINT16_MAX + 1];
	bool awaited[UINT16_MAX + 1];
};

static inline struct endpoint *ports_holder(const struct ports *ports, uint16_t port)
{
	return ports->holders[port];
}

static inline void ports_set_holder(struct ports *ports, uint16_t port, struct endpoint *holder)
{
	ports->holders[port] = holder;
}

/* A port that messages wait for is not given to one who asks for any. */
static inline void ports_set_awaited(struct ports *ports, uint16_t port, bool awaited)
{
	ports->awaited[port] = awaited;
}

/* The port that @uid gets by asking for @wanted, where 0 is any; or a negative errno. */
int ports_choose(const struct ports *ports, const struct config *config, uid_t uid,
		 uint16_t wanted);
