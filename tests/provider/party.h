/* Endpoints of the provider, used through libfabric as a program would. All of a test's parties may
 * live in one process: waiting on one makes progress on them all. */
#pragma once

#include "tests/e2e/harness/harness.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

struct party {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_cntr *transmitted, *received;
	struct fid_ep *ep;
	char name[FI_NAME_MAX];
	fi_addr_t source; /* of the last completion */
};

/* Two parties, each of which has the other at index PEER. */
struct parties {
	struct party *a, *b;
	struct node *node_a, *node_b;
};

enum { PEER = 0 };
enum { ONE_NODE, TWO_NODES, PLACEMENTS };

/* Repeats @call while it gives -FI_EAGAIN. It must then succeed. */
#define post(call)                                                                                 \
	for (ssize_t r_; (r_ = (call)); parties_progress())                                        \
	require(r_ == -FI_EAGAIN, "%s: %s", #call, fi_strerror((int)-r_))

/* Asks for all that the provider offers. The memory lasts as long as the process. */
struct fi_info *hints_new(void);
/* @bind_flags may be FI_SELECTIVE_COMPLETION. */
struct party *party_open_with(const struct node *node, const struct fi_info *hints,
			      uint64_t bind_flags);
struct party *party_open(const struct node *node);
void party_close(struct party *party);
fi_addr_t party_insert(struct party *party, const char *name);
struct parties parties_open(int placement);
void parties_close(struct parties parties);
void parties_progress(void);

/* Waits for the next completion, which may be an error. */
struct fi_cq_err_entry party_next(struct party *party);
/* The same, and it must have that context and that error, or 0. */
struct fi_cq_err_entry party_expect(struct party *party, const void *context, int error);
/* Makes progress for a moment, in which nothing may complete. */
void party_expect_nothing(struct party *party);

/* Memory that lasts as long as the process, filled by pattern_fill(). */
void *patterned(size_t len, uint64_t seed);
/* A context that stands for a number. */
void *numbered(size_t number);
