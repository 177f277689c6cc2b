/* What the Check suites over the simulation share. Each test runs in a process of its own. */
#pragma once

#include "tests/sim/flows.h"

#include <check.h>

/* Set by scene_open(), and freed after the test. `near` and `far` are the first two nodes. */
extern struct world *world;
extern struct node *near, *far;

/* Ten gigabits, a deep queue and a round trip of 20 us. */
extern const struct wire lan;

/* The nodes encrypt, and are not yet started. It frees any scene before. */
void scene_open(unsigned node_count, struct wire wire);
/* Starts the nodes and a flow from `near` to `far` that never ends, and lets it get going. */
struct flow *scene_pour(void);
/* Sends @bytes from `near` to `far`. The flow stays open. */
struct flow *scene_send(uint64_t bytes);
/* How many bytes arrive while the world runs for @span_ns. */
uint64_t bytes_within(const struct flow *flow, uint64_t span_ns);

struct peer {
	struct peer_view view;
	struct path_view paths[2 * MESH_RAILS_MAX + 1];
	char key[KEY_FINGERPRINT_LEN + 1];
};

/* A copy of the view of @node's only link. */
struct peer peer_of(const struct node *node);

TCase *scene_case(const char *name, const TTest *const *tests, size_t count);
#define SCENE_CASE(name, ...)                                                                      \
	scene_case(name, (const TTest *[]){ __VA_ARGS__ },                                         \
		   sizeof((const TTest *[]){ __VA_ARGS__ }) / sizeof(const TTest *))

TCase *congestion_case(void);
TCase *links_case(void);
TCase *parts_case(void);
TCase *paths_case(void);
TCase *scale_case(void);
TCase *security_case(void);
TCase *sharing_case(void);
