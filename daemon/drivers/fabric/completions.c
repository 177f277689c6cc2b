#include "daemon/drivers/fabric/completions.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

static int open_queue(struct completions *completions, struct fid_domain *domain, size_t depth,
		      enum fi_wait_obj wait)
{
	struct fi_cq_attr attr = { .size = depth, .format = FI_CQ_FORMAT_MSG, .wait_obj = wait };

	return fi_cq_open(domain, &attr, &completions->queue, NULL);
}

int completions_open(struct completions *completions, const struct provider *provider,
		     struct fid_domain *domain, size_t depth, bool may_sleep)
{
	completions->batch_max = provider->full_read_loses ? depth : COMPLETION_BATCH;
	completions->batch = calloc(completions->batch_max, sizeof(*completions->batch));
	if (!completions->batch)
		return -FI_ENOMEM;
	if (may_sleep && !open_queue(completions, domain, depth, FI_WAIT_FD))
		return 0;
	return open_queue(completions, domain, depth, FI_WAIT_NONE);
}

void completions_close(struct completions *completions)
{
	if (completions->queue)
		fi_close(&completions->queue->fid);
	free(completions->batch);
}

static ssize_t read_failure(struct completions *completions)
{
	struct fi_cq_err_entry entry = { 0 };
	ssize_t result = fi_cq_readerr(completions->queue, &entry, 0);

	if (result <= 0)
		return result;
	completions->batch->op_context = entry.op_context;
	completions->failure = entry.err ? entry.err : FI_EOTHER;
	/* A queue in its error state hands back every buffer, as often as it is posted. On verbs,
	 * one failed send puts the send queue there and leaves the receives working. */
	if (entry.err == FI_ECANCELED)
		completions->fault = -FI_ECANCELED;
	/* Not the result: older efa gives the entry's size in bytes. */
	return 1;
}

size_t completions_read(struct completions *completions)
{
	ssize_t count = fi_cq_read(completions->queue, completions->batch, completions->batch_max);

	completions->failure = 0;
	if (count == -FI_EAVAIL)
		count = read_failure(completions);
	if (count < 0 && count != -FI_EAGAIN)
		completions->fault = (int)count;
	return count > 0 ? (size_t)count : 0;
}
