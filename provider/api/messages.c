#include "provider/api/messages.h"

#include "provider/api/posting.h"
#include "provider/transfer/probe.h"
#include "provider/transfer/receive.h"
#include "provider/transfer/send.h"

static inline ssize_t post_send(struct fid_ep *fid, const struct iovec *parts, size_t count,
				fi_addr_t to, uint64_t tag, uint64_t data, uint64_t flags,
				void *context)
{
	struct request request;

	if (unlikely(!buffers_set(&request.buffers, parts, count)))
		return -FI_EINVAL;
	request.addr = to;
	request.tag = tag;
	request.data = flags & FI_REMOTE_CQ_DATA ? data : 0;
	request.flags = flags;
	request.context = context;

	struct transport *transport = posting_begin(fid);
	return transport ? posting_end(transport, send_post(transport, &request)) : -FI_EOPBADSTATE;
}

SLOW_PATH static int post_special(struct transport *transport, struct request *request)
{
	uint64_t flags = request->flags;

	if (flags & FI_MULTI_RECV)
		return request->buffers.count == 1 && !(flags & (FI_PEEK | FI_CLAIM | FI_DISCARD))
			       ? receive_post(transport, request)
			       : -FI_EINVAL;
	if (!(flags & FI_TAGGED) || !(flags & (FI_PEEK | FI_CLAIM)))
		return -FI_EBADFLAGS;
	return flags & FI_PEEK ? probe_peek(transport, request) : probe_claim(transport, request);
}

static inline ssize_t post_recv(struct fid_ep *fid, const struct iovec *parts, size_t count,
				fi_addr_t from, uint64_t tag, uint64_t ignore, uint64_t flags,
				void *context)
{
	struct request request;

	if (unlikely(!buffers_set(&request.buffers, parts, count)))
		return -FI_EINVAL;
	request.addr = endpoint_of(fid)->is_directed ? from : FI_ADDR_UNSPEC;
	request.tag = tag;
	request.ignore = ignore;
	request.flags = flags;
	request.context = context;

	struct transport *transport = posting_begin(fid);
	if (unlikely(!transport))
		return -FI_EOPBADSTATE;
	if (unlikely(flags & (FI_MULTI_RECV | FI_PEEK | FI_CLAIM | FI_DISCARD)))
		return posting_end(transport, post_special(transport, &request));
	return posting_end(transport, receive_post(transport, &request));
}

static ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *parts, void **desc, size_t count,
			 fi_addr_t from, void *context)
{
	return post_recv(fid, parts, count, from, 0, 0, FI_MSG | rx_defaults(fid), context);
}

static ssize_t msg_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t from,
			void *context)
{
	return post_recv(fid, ONE(buf, len), from, 0, 0, FI_MSG | rx_defaults(fid), context);
}

static ssize_t msg_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	return post_recv(fid, msg->msg_iov, msg->iov_count, msg->addr, 0, 0,
			 FI_MSG | rx_flags(fid, flags), msg->context);
}

static ssize_t msg_send(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t to,
			void *context)
{
	return post_send(fid, ONE(buf, len), to, 0, 0, FI_MSG | tx_defaults(fid), context);
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *parts, void **desc, size_t count,
			 fi_addr_t to, void *context)
{
	return post_send(fid, parts, count, to, 0, 0, FI_MSG | tx_defaults(fid), context);
}

static ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	if (flags & REFUSED_FLAGS)
		return -FI_EBADFLAGS;
	return post_send(fid, msg->msg_iov, msg->iov_count, msg->addr, 0, msg->data,
			 FI_MSG | tx_flags(fid, flags), msg->context);
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t to)
{
	return post_send(fid, ONE(buf, len), to, 0, 0, FI_MSG | FI_INJECT, NULL);
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t to, void *context)
{
	return post_send(fid, ONE(buf, len), to, 0, data,
			 FI_MSG | FI_REMOTE_CQ_DATA | tx_defaults(fid), context);
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t to)
{
	return post_send(fid, ONE(buf, len), to, 0, data, FI_MSG | FI_REMOTE_CQ_DATA | FI_INJECT,
			 NULL);
}

struct fi_ops_msg msg_ops = {
	.size = sizeof(msg_ops),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

/* An endpoint's default of FI_MULTI_RECV is for untagged receives. */
static inline uint64_t tagged_rx_defaults(struct fid_ep *fid)
{
	return FI_TAGGED | (rx_defaults(fid) & ~FI_MULTI_RECV);
}

FAST_PATH static ssize_t tagged_recv(struct fid_ep *fid, void *buf, size_t len, void *desc,
				     fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
	return post_recv(fid, ONE(buf, len), from, tag, ignore, tagged_rx_defaults(fid), context);
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *parts, void **desc,
			    size_t count, fi_addr_t from, uint64_t tag, uint64_t ignore,
			    void *context)
{
	return post_recv(fid, parts, count, from, tag, ignore, tagged_rx_defaults(fid), context);
}

static ssize_t tagged_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return post_recv(fid, msg->msg_iov, flags & (FI_PEEK | FI_DISCARD) ? 0 : msg->iov_count,
			 msg->addr, msg->tag, msg->ignore, FI_TAGGED | rx_flags(fid, flags),
			 msg->context);
}

FAST_PATH static ssize_t tagged_send(struct fid_ep *fid, const void *buf, size_t len, void *desc,
				     fi_addr_t to, uint64_t tag, void *context)
{
	return post_send(fid, ONE(buf, len), to, tag, 0, FI_TAGGED | tx_defaults(fid), context);
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *parts, void **desc,
			    size_t count, fi_addr_t to, uint64_t tag, void *context)
{
	return post_send(fid, parts, count, to, tag, 0, FI_TAGGED | tx_defaults(fid), context);
}

static ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	if (flags & REFUSED_FLAGS)
		return -FI_EBADFLAGS;
	return post_send(fid, msg->msg_iov, msg->iov_count, msg->addr, msg->tag, msg->data,
			 FI_TAGGED | tx_flags(fid, flags), msg->context);
}

FAST_PATH static ssize_t tagged_inject(struct fid_ep *fid, const void *buf, size_t len,
				       fi_addr_t to, uint64_t tag)
{
	return post_send(fid, ONE(buf, len), to, tag, 0, FI_TAGGED | FI_INJECT, NULL);
}

FAST_PATH static ssize_t tagged_senddata(struct fid_ep *fid, const void *buf, size_t len,
					 void *desc, uint64_t data, fi_addr_t to, uint64_t tag,
					 void *context)
{
	return post_send(fid, ONE(buf, len), to, tag, data,
			 FI_TAGGED | FI_REMOTE_CQ_DATA | tx_defaults(fid), context);
}

FAST_PATH static ssize_t tagged_injectdata(struct fid_ep *fid, const void *buf, size_t len,
					   uint64_t data, fi_addr_t to, uint64_t tag)
{
	return post_send(fid, ONE(buf, len), to, tag, data,
			 FI_TAGGED | FI_REMOTE_CQ_DATA | FI_INJECT, NULL);
}

struct fi_ops_tagged tagged_ops = {
	.size = sizeof(tagged_ops),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
