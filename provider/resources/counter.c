#include "provider/resources/counter.h"

#include "provider/base/unsupported.h"

#include <stdlib.h>

struct goal {
	const struct counter *counter;
	uint64_t successes;
	uint64_t errors; /* that the program knew of when the wait began */
};

static struct counter *counter_of(struct fid_cntr *fid)
{
	return CONTAINER(fid, struct counter, fid);
}

static uint64_t read_value(struct counter *counter, const uint64_t *value, uint64_t *seen)
{
	progress_lock(counter->waiter.progress);
	progress_spin(counter->waiter.progress);
	uint64_t result = *seen = *value;
	progress_unlock(counter->waiter.progress);
	return result;
}

static int change_value(struct counter *counter, uint64_t *value, bool adds, uint64_t amount)
{
	progress_lock(counter->waiter.progress);
	*value = (adds ? *value : 0) + amount;
	counter->errors_seen = MIN(counter->errors_seen, counter->errors);
	waiter_notify(&counter->waiter);
	progress_unlock(counter->waiter.progress);
	return 0;
}

static uint64_t counter_read(struct fid_cntr *fid)
{
	return read_value(counter_of(fid), &counter_of(fid)->successes,
			  &counter_of(fid)->successes_seen);
}

static uint64_t counter_readerr(struct fid_cntr *fid)
{
	return read_value(counter_of(fid), &counter_of(fid)->errors, &counter_of(fid)->errors_seen);
}

static int counter_add(struct fid_cntr *fid, uint64_t amount)
{
	return change_value(counter_of(fid), &counter_of(fid)->successes, true, amount);
}

static int counter_set(struct fid_cntr *fid, uint64_t value)
{
	return change_value(counter_of(fid), &counter_of(fid)->successes, false, value);
}

static int counter_adderr(struct fid_cntr *fid, uint64_t amount)
{
	return change_value(counter_of(fid), &counter_of(fid)->errors, true, amount);
}

static int counter_seterr(struct fid_cntr *fid, uint64_t value)
{
	return change_value(counter_of(fid), &counter_of(fid)->errors, false, value);
}

static bool is_decided(const void *argument)
{
	const struct goal *goal = argument;

	return goal->counter->successes >= goal->successes || goal->counter->errors > goal->errors;
}

static int counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
	struct counter *counter = counter_of(fid);

	progress_lock(counter->waiter.progress);
	struct goal goal = { counter, threshold, counter->errors_seen };
	int r = waiter_wait(&counter->waiter, is_decided, &goal, timeout_ms);
	if (!r && counter->successes < threshold) {
		counter->errors_seen = counter->errors;
		r = -FI_EAVAIL;
	}
	progress_unlock(counter->waiter.progress);
	return r;
}

int counter_try_wait(struct counter *counter)
{
	progress_lock(counter->waiter.progress);
	int r = waiter_arm(&counter->waiter);
	if (counter->successes != counter->successes_seen ||
	    counter->errors != counter->errors_seen)
		r = -FI_EAGAIN;
	counter->successes_seen = counter->successes;
	counter->errors_seen = counter->errors;
	progress_unlock(counter->waiter.progress);
	return r;
}

static int counter_control(struct fid *fid, int command, void *argument)
{
	return waiter_control(&CONTAINER(fid, struct counter, fid.fid)->waiter, command, argument);
}

static int counter_close(struct fid *fid)
{
	struct counter *counter = CONTAINER(fid, struct counter, fid.fid);

	if (counter->bindings)
		return -FI_EBUSY;
	waiter_close(&counter->waiter);
	free(counter);
	return 0;
}

static struct fi_ops fid_ops = { sizeof(fid_ops), counter_close, UNSUPPORTED, counter_control,
				 UNSUPPORTED };

static struct fi_ops_cntr counter_ops = {
	.size = sizeof(counter_ops),
	.read = counter_read,
	.readerr = counter_readerr,
	.add = counter_add,
	.set = counter_set,
	.wait = counter_wait,
	.adderr = counter_adderr,
	.seterr = counter_seterr,
};

int counter_open(struct progress *progress, const struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context)
{
	if (attr && (attr->events != FI_CNTR_EVENTS_COMP || attr->flags))
		return -FI_EINVAL;

	struct counter *counter = calloc(1, sizeof(*counter));
	if (!counter)
		return -FI_ENOMEM;

	int r = waiter_open(&counter->waiter, progress, attr ? attr->wait_obj : FI_WAIT_UNSPEC);
	if (r < 0) {
		free(counter);
		return r;
	}
	counter->fid = (struct fid_cntr){ { FI_CLASS_CNTR, context, &fid_ops }, &counter_ops };
	*fid = &counter->fid;
	return 0;
}
