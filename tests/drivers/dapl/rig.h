/* Drives uDAPL rails as the daemon would, in one process. A side that has dozed is polled again
 * only when its descriptor says so, which makes a lost wake-up a failure. Every packet's bytes and
 * place in its channel are checked. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/drivers/dapl/peer.h"
#include "tests/e2e/harness/harness.h"

enum { SIDES_MAX = 8, PACKET = 8192 };

struct side {
	struct driver_host host;
	struct rail_receiver receiver;
	struct config config;
	unsigned index;
	struct rail *rails[SIDES_MAX]; /* the first is the one that is driven */
	unsigned rail_count;
	char said[4096]; /* what it logged, and why it skipped devices */
	bool asleep;
	bool stopped;  /* it is not polled at all */
	bool restless; /* it never dozes */
	struct route *routes[SIDES_MAX];
	uint32_t sent[SIDES_MAX][CHANNEL_COUNT], expected[SIDES_MAX][CHANNEL_COUNT];
	uint64_t received, missed;
};

extern struct side *a, *b;

void add_transfer_tests(void);
void add_connection_tests(void);

/* @settings are the [dapl] keys, as "key=value key=value". */
struct side *side_survey(const char *settings);
struct side *side_open(const char *adapter, const char *settings);
void side_close(struct side *side);
void side_meet(struct side *side, const struct side *other);
void side_forget(struct side *side, const struct side *other);
void sides_meet(struct side *left, struct side *right);
/* Opens a and b, and has them meet. */
void open_pair(const char *a_settings, const char *b_settings);
void sides_close_all(void);

struct dapl_counters *counters_of(const struct side *side);
struct connection *connection_to(const struct side *side, const struct side *other,
				 enum channel channel);

/* Sends as many of @count packets as one claim takes, and returns how many. */
unsigned try_send(struct side *from, struct side *to, enum channel channel, size_t len,
		  unsigned count);
/* Returns when all have arrived; none may be lost. */
void stream(struct side *from, struct side *to, enum channel channel, size_t len, unsigned count);
/* Resends one packet until it arrives, as a link does. */
void reach(struct side *from, struct side *to, enum channel channel);

/* Gives each side that is awake one turn, after sleeping for up to @ms if none is. Returns whether
 * any had a turn. */
bool take_turns(int ms);

#define run_until(condition)                                                                       \
	for (uint64_t since_ = now_ms(); !(condition); take_turns(20))                             \
	require(now_ms() - since_ < PATIENCE_MS, "never came true: %s", #condition)
