/* One thread's checked messages. Each begins and ends with a stamp that gives its origin and its
 * place in that origin's sequence. The bytes between are all checked in a sender's last message,
 * and in a thorough run they are written and checked in every one. */
#pragma once

#include "ctl/output/histogram.h"
#include "tests/bench/wire.h"

enum { STAMP_LAST = 0x8000, STAMP_STEP = 0x10000 };
enum { STAMP_LEN = 8, TIMED_LEN = 3 * STAMP_LEN, FILLER = 'x' };

struct plan {
	uint64_t start_ns, end_ns;
	uint64_t rate;	 /* messages a second from all senders together; 0 is flat out */
	unsigned window; /* messages to send before one is awaited, or round trips to a sample */
	unsigned threads;
	bool thorough;
};

struct worker {
	struct wire wire;
	struct party party;
	struct plan plan;
	int origin;
	char *out, *in;
	uint64_t sent[RANKS_MAX], expected[RANKS_MAX]; /* in steps */
	uint64_t messages;			       /* that count towards the rate */
	struct histogram delays;
};

struct received {
	bool last;
	uint64_t sent_ns; /* 0 unless the sender timed it */
};

/* Each plays one rank's part until the plan's end. */
void play_round_trips(struct worker *worker);
void play_requests(struct worker *worker);
void play_fan_out(struct worker *worker);
void play_fan_in(struct worker *worker);
void play_exchange(struct worker *worker);
