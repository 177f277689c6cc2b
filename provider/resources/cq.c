#include "provider/resources/cq.h"

#include "provider/base/unsupported.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 64 };
/* So that a program which always finds a completion still serves its peers. */
enum { READS_PER_POLL_MAX = 256 };

static const size_t entry_sizes[] = {
	[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
	[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
	[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
	[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
};

void cq_overrun(struct cq *cq)
{
	cq->has_overrun = true;
	waiter_notify(&cq->waiter);
}

SLOW_PATH bool cq_grow(struct cq *cq)
{
	size_t mask = 2 * cq->mask + 1;
	struct completion *ring = reallocarray(NULL, mask + 1, sizeof(*ring));

	if (!ring) {
		cq_overrun(cq);
		return false;
	}
	for (size_t i = cq->head; i != cq->tail; i++)
		ring[i & mask] = cq->ring[i & cq->mask];
	free(cq->ring);
	cq->ring = ring;
	cq->mask = mask;
	return true;
}

/* A field at a time, as they were stored a moment ago: wider loads would have to wait. */
static inline void copy_entry(struct fi_cq_tagged_entry *to, const struct fi_cq_tagged_entry *from)
{
	to->op_context = from->op_context;
	to->flags = from->flags;
	to->len = from->len;
	to->buf = from->buf;
	to->data = from->data;
	to->tag = from->tag;
}

static inline ssize_t take(struct cq *cq, void *entries, size_t count, fi_addr_t *sources)
{
	size_t taken = 0;

	if (cq->head == cq->tail)
		return cq->has_overrun ? -FI_EOVERRUN : -FI_EAGAIN;
	if (cq->ring[cq->head & cq->mask].error)
		return -FI_EAVAIL;
	for (; taken < count && cq->head != cq->tail; taken++, cq->head++) {
		const struct completion *next = &cq->ring[cq->head & cq->mask];

		if (next->error)
			break;
		if (likely(cq->entry_size == sizeof(next->entry)))
			copy_entry((struct fi_cq_tagged_entry *)entries + taken, &next->entry);
		else
			memcpy((char *)entries + taken * cq->entry_size, &next->entry,
			       cq->entry_size);
		if (sources)
			sources[taken] = next->source;
		cq->gave_receive = next->entry.flags & FI_RECV;
	}
	if (taken)
		progress_note_result(cq->waiter.progress);
	return (ssize_t)taken;
}

/* MPI reads until the queue is empty, and only then posts its next receive. A poll in that last
 * read would find the next message unexpected, and copy it twice. */
static inline bool poll_is_due(struct cq *cq)
{
	bool gave_receive = cq->gave_receive;

	cq->gave_receive = false;
	if ((gave_receive || cq->head != cq->tail) && !cq->waiter.progress->sleepers &&
	    ++cq->reads_since_poll < READS_PER_POLL_MAX)
		return false;
	cq->reads_since_poll = 0;
	return true;
}

static inline ssize_t cq_readfrom(struct fid_cq *fid, void *entries, size_t count,
				  fi_addr_t *sources)
{
	struct cq *cq = CONTAINER(fid, struct cq, fid);
	struct progress *progress = cq->waiter.progress;

	progress_lock(progress);
	if (poll_is_due(cq) || !count)
		progress_spin(progress);
	ssize_t r = take(cq, entries, count, sources);
	progress_unlock(progress);
	return r;
}

FAST_PATH static ssize_t cq_read(struct fid_cq *fid, void *entries, size_t count)
{
	return cq_readfrom(fid, entries, count, NULL);
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *out, uint64_t flags)
{
	struct cq *cq = CONTAINER(fid, struct cq, fid);

	progress_lock(cq->waiter.progress);
	const struct completion *next = &cq->ring[cq->head & cq->mask];
	bool is_error = cq->head != cq->tail && next->error;

	/* Field by field: the caller's struct is as long as its version of libfabric made it. */
	if (is_error) {
		memcpy(out, &next->entry, sizeof(next->entry));
		out->olen = next->overflow;
		out->err = out->prov_errno = next->error;
		if (!out->err_data_size)
			out->err_data = NULL;
		out->err_data_size = 0;
		cq->head++;
	}
	progress_unlock(cq->waiter.progress);
	return is_error ? 1 : -FI_EAGAIN;
}

static bool is_ready(const void *argument)
{
	const struct cq *cq = argument;

	return cq->head != cq->tail || cq->is_signalled || cq->has_overrun;
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *entries, size_t count, fi_addr_t *sources,
			    const void *condition, int timeout_ms)
{
	struct cq *cq = CONTAINER(fid, struct cq, fid);

	progress_lock(cq->waiter.progress);
	ssize_t r = waiter_wait(&cq->waiter, is_ready, cq, timeout_ms);
	if (!r || r == -FI_ETIMEDOUT)
		r = take(cq, entries, count, sources);
	if (r == -FI_EAGAIN)
		cq->is_signalled = false;
	progress_unlock(cq->waiter.progress);
	return r;
}

static ssize_t cq_sread(struct fid_cq *fid, void *entries, size_t count, const void *condition,
			int timeout_ms)
{
	return cq_sreadfrom(fid, entries, count, NULL, condition, timeout_ms);
}

/* Another thread may call this even where the domain takes no lock. */
static int cq_signal(struct fid_cq *fid)
{
	struct cq *cq = CONTAINER(fid, struct cq, fid);

	cq->is_signalled = true;
	waiter_wake(&cq->waiter);
	return 0;
}

int cq_try_wait(struct cq *cq)
{
	progress_lock(cq->waiter.progress);
	int r = waiter_arm(&cq->waiter);
	if (is_ready(cq))
		r = -FI_EAGAIN;
	cq->is_signalled = false;
	progress_unlock(cq->waiter.progress);
	return r;
}

static const char *cq_strerror(struct fid_cq *fid, int error, const void *data, char *text,
			       size_t cap)
{
	if (!text || !cap)
		return fi_strerror(error);
	snprintf(text, cap, "%s", fi_strerror(error));
	return text;
}

static int cq_control(struct fid *fid, int command, void *argument)
{
	return waiter_control(&CONTAINER(fid, struct cq, fid.fid)->waiter, command, argument);
}

static int cq_close(struct fid *fid)
{
	struct cq *cq = CONTAINER(fid, struct cq, fid.fid);

	if (cq->bindings)
		return -FI_EBUSY;
	waiter_close(&cq->waiter);
	free(cq->ring);
	free(cq);
	return 0;
}

static struct fi_ops fid_ops = { sizeof(fid_ops), cq_close, UNSUPPORTED, cq_control, UNSUPPORTED };

static struct fi_ops_cq cq_ops = {
	.size = sizeof(cq_ops),
	.read = cq_read,
	.readfrom = cq_readfrom,
	.readerr = cq_readerr,
	.sread = cq_sread,
	.sreadfrom = cq_sreadfrom,
	.signal = cq_signal,
	.strerror = cq_strerror,
};

int cq_open(struct progress *progress, struct fi_cq_attr *attr, struct fid_cq **fid, void *context)
{
	if (!attr || (size_t)attr->format >= LENGTH(entry_sizes) || (attr->flags & ~FI_AFFINITY))
		return -FI_EINVAL;
	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_CONTEXT;

	struct cq *cq = calloc(1, sizeof(*cq));
	struct completion *ring = calloc(FIRST_CAPACITY, sizeof(*ring));
	int r = cq && ring ? waiter_open(&cq->waiter, progress, attr->wait_obj) : -FI_ENOMEM;
	if (r < 0) {
		free(ring);
		free(cq);
		return r;
	}
	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &fid_ops }, &cq_ops };
	cq->ring = ring;
	cq->mask = FIRST_CAPACITY - 1;
	cq->entry_size = entry_sizes[attr->format];
	*fid = &cq->fid;
	return 0;
}
