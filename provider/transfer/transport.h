/* One endpoint's share of the protocol. The domain's lock guards all of it. */
#pragma once

#include "provider/match/unexpected.h"
#include "provider/resources/counter.h"
#include "provider/resources/cq.h"
#include "provider/resources/region.h"
#include "provider/transfer/op.h"
#include "provider/transfer/peer.h"

enum counted {
	COUNTED_SEND,
	COUNTED_RECV,
	COUNTED_READ,
	COUNTED_WRITE,
	COUNTED_REMOTE_READ,
	COUNTED_REMOTE_WRITE,
	COUNTED_KINDS,
};

/* Where results go. Any of these may be NULL. */
struct reporting {
	struct cq *tx, *rx;
	struct counter *counters[COUNTED_KINDS];
	bool wants_source;
};

struct match_queues {
	struct posted_queue posted;
	struct unexpected_queue unexpected;
};

struct matching {
	struct match_queues queues[2]; /* untagged, tagged */
	struct unexpected *claimed;
	size_t min_multi_recv;
};

struct transport {
	struct poll_source source;
	struct progress *progress;
	struct regions *regions;
	uint64_t remote_access; /* FI_REMOTE_READ and FI_REMOTE_WRITE, if peers may */
	struct peers peers;
	struct op_table ops;
	struct peer *blocked; /* those whose outbox is not empty */
	size_t rma_in_progress;
	struct reporting reporting;
	struct matching matching;
};

/* A send or a receive, as a program posts it. */
struct request {
	struct buffers buffers;
	fi_addr_t addr;
	uint64_t tag, ignore, data;
	uint64_t flags; /* FI_MSG or FI_TAGGED, and the operation's */
	void *context;
};
