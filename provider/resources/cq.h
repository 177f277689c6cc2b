/* A completion queue. It grows as needed, and errors keep their place among the completions. */
#pragma once

#include "provider/resources/waiter.h"

struct completion {
	struct fi_cq_tagged_entry entry; /* every other format is a prefix of this one */
	fi_addr_t source;
	size_t overflow; /* bytes that a truncated message lost */
	int error;	 /* positive */
};

struct cq {
	struct fid_cq fid;
	struct completion *ring;
	size_t head, tail, mask;
	size_t entry_size;
	bool gave_receive; /* the last read ended with one */
	unsigned reads_since_poll;
	atomic_bool is_signalled;
	bool has_overrun;
	unsigned bindings;
	struct waiter waiter;
	struct completion lost; /* written in place of one that there is no memory for */
};

int cq_open(struct progress *progress, struct fi_cq_attr *attr, struct fid_cq **fid, void *context);
/* fi_trywait(). */
int cq_try_wait(struct cq *cq);
bool cq_grow(struct cq *cq);
/* Something was lost: once the queue is empty, reads give -FI_EOVERRUN. */
void cq_overrun(struct cq *cq);

/* Returns a new last completion, for the caller to fill in. Needs the domain's lock. */
static inline struct completion *cq_append(struct cq *cq)
{
	waiter_notify(&cq->waiter);
	if (unlikely(cq->tail - cq->head > cq->mask) && !cq_grow(cq))
		return &cq->lost;
	return &cq->ring[cq->tail++ & cq->mask];
}
