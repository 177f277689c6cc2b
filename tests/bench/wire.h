/* What the workloads need of a transport. Each file in wires/ implements it for one. */
#pragma once

#include "tests/bench/bench.h"

enum { RANKS_MAX = 128 };

/* The processes of one run. Either rank 0 talks to each of the rest, or all talk to all. */
struct party {
	int rank, ranks;
	bool all_to_all;
	const char *hosts[2]; /* each side's address, or "local" twice */
	int port;	      /* rank 0's; the others follow */
	size_t size;	      /* of every message, unless it is below 8 */
	const char *variant;  /* which of the transport's ways to use */
};

/* Every call waits until it is done. */
struct wire {
	void (*send)(int to, const void *buf, size_t len);
	size_t (*receive)(void *buf, size_t cap);
	/* Either pair may stand in for the call above. */
	void *(*reserve)(int to, size_t len);
	void (*commit)(size_t len);
	size_t (*view)(const void **buf);
	void (*release)(void);
	/* These may be NULL. progress() is for a transport that works only while it is called. */
	void (*progress)(void);
	void (*close)(void);
};

struct wire wire_open(const struct party *party);
/* Returns once every rank has called it. wire_open() may use it. */
void party_meet(void);

static inline int party_side(const struct party *party, int rank)
{
	return party->all_to_all ? rank % 2 : rank > 0;
}

static inline const char *party_host(const struct party *party, int rank)
{
	return party->hosts[party_side(party, rank)];
}

static inline bool party_knows(const struct party *party, int other)
{
	return other != party->rank && (party->all_to_all || !party->rank || !other);
}

static inline bool party_is_local(const struct party *party)
{
	return !strcmp(party->hosts[0], "local");
}

static inline bool party_uses(const struct party *party, const char *variant)
{
	return !strcmp(party->variant, variant);
}

/* The file @name in the run's folder, which starts out zero and which all ranks see. */
void *party_share(const char *name, size_t size);
