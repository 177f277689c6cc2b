/* What the calls that post operations see of an endpoint. */
#pragma once

#include "provider/transfer/transport.h"

#include <rdma/fi_endpoint.h>

/* The flags that may be an endpoint's defaults. */
#define TX_FLAGS                                                                                   \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE |                   \
	 FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define RX_FLAGS (FI_COMPLETION | FI_MULTI_RECV)
/* These ask for what the provider does not do. */
#define REFUSED_FLAGS (FI_FENCE | FI_TRIGGER | FI_COMMIT_COMPLETE | FI_MULTICAST)

/* One buffer, as a list and its length. */
#define ONE(buf, len) &(struct iovec){ (void *)(buf), len }, 1

/* The transmit side of an endpoint, or its receive side. */
struct direction {
	uint64_t defaults; /* the flags of calls that take none */
	uint64_t forced;   /* FI_COMPLETION, unless completion is selective */
};

struct endpoint {
	struct fid_ep fid;
	bool is_enabled;
	bool is_directed; /* a receive's source address counts */
	struct direction tx, rx;
	struct transport transport;
};

static inline struct endpoint *endpoint_of(struct fid_ep *fid)
{
	return CONTAINER(fid, struct endpoint, fid);
}

/* Of the flags that a program gives, these keep only those that mean something for an operation. */
static inline uint64_t tx_flags(struct fid_ep *fid, uint64_t given)
{
	return (given & (TX_FLAGS | FI_REMOTE_CQ_DATA)) | endpoint_of(fid)->tx.forced;
}

static inline uint64_t rx_flags(struct fid_ep *fid, uint64_t given)
{
	return (given & (RX_FLAGS | FI_PEEK | FI_CLAIM | FI_DISCARD)) | endpoint_of(fid)->rx.forced;
}

static inline uint64_t tx_defaults(struct fid_ep *fid)
{
	return tx_flags(fid, endpoint_of(fid)->tx.defaults);
}

static inline uint64_t rx_defaults(struct fid_ep *fid)
{
	return rx_flags(fid, endpoint_of(fid)->rx.defaults);
}

/* Takes the domain's lock. NULL if the endpoint is not enabled. */
static inline struct transport *posting_begin(struct fid_ep *fid)
{
	struct endpoint *endpoint = endpoint_of(fid);

	if (unlikely(!endpoint->is_enabled))
		return NULL;
	progress_lock(endpoint->transport.progress);
	return &endpoint->transport;
}

static inline ssize_t posting_end(struct transport *transport, int result)
{
	progress_unlock(transport->progress);
	return result;
}
