/* A completion queue for one direction of one endpoint, read in batches. */
#pragma once

#include "daemon/drivers/fabric/provider.h"

#include <rdma/fi_domain.h>

enum { COMPLETION_BATCH = 64 };

struct completions {
	struct fid_cq *queue;
	struct fi_cq_msg_entry *batch; /* of the last read */
	size_t batch_max;
	int failure; /* the last read's one entry failed, with this positive error; else 0 */
	int fault;   /* the negative error that put the queue out of order for good; else 0 */
};

/* Room for @depth operations, with a descriptor if @may_sleep and the device offers one. Returns 0
 * or a negative libfabric error. @completions starts zeroed, and needs closing either way. */
int completions_open(struct completions *completions, const struct provider *provider,
		     struct fid_domain *domain, size_t depth, bool may_sleep);
void completions_close(struct completions *completions);

/* Fills the batch and returns its length. A failed entry comes alone, and has only a context. */
size_t completions_read(struct completions *completions);
