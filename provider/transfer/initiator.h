/* Starts reads, writes and atomics. Each completes when its target has done it, or refused. */
#pragma once

#include "provider/transfer/transport.h"

/* Their answers wait at the target, so one endpoint may have only this many outstanding. */
enum { RMA_IN_PROGRESS_MAX = 16384 };

struct rma_request {
	struct buffers buffers; /* to write from or read to; an atomic's results */
	fi_addr_t addr;
	uint64_t address, key, data;
	uint64_t flags; /* FI_RMA or FI_ATOMIC, FI_READ or FI_WRITE, and the operation's */
	void *context;
};

struct atomic_operands {
	enum fi_datatype datatype;
	enum fi_op operation;
	size_t len; /* of the target's memory */
	struct buffers values, comparands;
};

int initiate_rma(struct transport *transport, const struct rma_request *request);
/* The operands, of at most INJECT_MAX each, are copied at once. */
int initiate_atomic(struct transport *transport, const struct rma_request *request,
		    const struct atomic_operands *operands);
