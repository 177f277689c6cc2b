#include "provider/api/rma.h"

#include "provider/api/posting.h"
#include "provider/transfer/initiator.h"

static ssize_t post(struct fid_ep *fid, const struct iovec *parts, size_t count, fi_addr_t peer,
		    uint64_t address, uint64_t key, uint64_t data, uint64_t flags, void *context)
{
	struct rma_request request = { .addr = peer,
				       .address = address,
				       .key = key,
				       .data = data,
				       .flags = FI_RMA | flags,
				       .context = context };

	if (!buffers_set(&request.buffers, parts, count))
		return -FI_EINVAL;

	struct transport *transport = posting_begin(fid);
	return transport ? posting_end(transport, initiate_rma(transport, &request))
			 : -FI_EOPBADSTATE;
}

static ssize_t post_msg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags,
			uint64_t direction)
{
	struct buffers local;

	if (flags & REFUSED_FLAGS)
		return -FI_EBADFLAGS;
	if (msg->rma_iov_count != 1 || !buffers_set(&local, msg->msg_iov, msg->iov_count) ||
	    local.size > msg->rma_iov->len)
		return -FI_EINVAL;
	return post(fid, msg->msg_iov, msg->iov_count, msg->addr, msg->rma_iov->addr,
		    msg->rma_iov->key, msg->data, direction | tx_flags(fid, flags), msg->context);
}

static ssize_t rma_read(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t from,
			uint64_t address, uint64_t key, void *context)
{
	return post(fid, ONE(buf, len), from, address, key, 0, FI_READ | tx_defaults(fid), context);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *parts, void **desc, size_t count,
			 fi_addr_t from, uint64_t address, uint64_t key, void *context)
{
	return post(fid, parts, count, from, address, key, 0, FI_READ | tx_defaults(fid), context);
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return post_msg(fid, msg, flags, FI_READ);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t to,
			 uint64_t address, uint64_t key, void *context)
{
	return post(fid, ONE(buf, len), to, address, key, 0, FI_WRITE | tx_defaults(fid), context);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *parts, void **desc, size_t count,
			  fi_addr_t to, uint64_t address, uint64_t key, void *context)
{
	return post(fid, parts, count, to, address, key, 0, FI_WRITE | tx_defaults(fid), context);
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return post_msg(fid, msg, flags, FI_WRITE);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t to,
			  uint64_t address, uint64_t key)
{
	return post(fid, ONE(buf, len), to, address, key, 0, FI_WRITE | FI_INJECT, NULL);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t to, uint64_t address, uint64_t key,
			     void *context)
{
	return post(fid, ONE(buf, len), to, address, key, data,
		    FI_WRITE | FI_REMOTE_CQ_DATA | tx_defaults(fid), context);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t to, uint64_t address, uint64_t key)
{
	return post(fid, ONE(buf, len), to, address, key, data,
		    FI_WRITE | FI_REMOTE_CQ_DATA | FI_INJECT, NULL);
}

struct fi_ops_rma rma_ops = {
	.size = sizeof(rma_ops),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
