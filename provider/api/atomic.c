#include "provider/api/atomic.h"

#include "provider/api/posting.h"
#include "provider/base/arithmetic.h"
#include "provider/transfer/initiator.h"

struct list {
	const struct fi_ioc *parts;
	size_t count;
};

/* Any of the calls, with its lists still counted in elements. */
struct call {
	uint64_t family; /* 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC */
	struct list values, comparands, results;
	fi_addr_t to;
	uint64_t address, key;
	enum fi_datatype datatype;
	enum fi_op operation;
	void *context;
	uint64_t data;
};

int atomic_query(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op operation,
		 struct fi_atomic_attr *attr, uint64_t flags)
{
	size_t size = arithmetic_size(datatype, operation);
	size_t operands = arithmetic_operands(operation);

	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return flags & FI_TAGGED ? -FI_ENOSYS : -FI_EBADFLAGS;
	if (!size || (flags == FI_COMPARE_ATOMIC) != (operands == 2) || (!flags && !operands))
		return -FI_EOPNOTSUPP;
	if (attr)
		*attr = (struct fi_atomic_attr){ .count = INJECT_MAX / size, .size = size };
	return 0;
}

static int to_buffers(struct buffers *buffers, struct list list, size_t size)
{
	struct iovec parts[IOV_LIMIT];

	if (list.count > IOV_LIMIT)
		return -FI_EINVAL;
	for (size_t i = 0; i < list.count; i++) {
		if (list.parts[i].count > INJECT_MAX)
			return -FI_EMSGSIZE;
		parts[i] = (struct iovec){ list.parts[i].addr, list.parts[i].count * size };
	}
	buffers_set(buffers, parts, list.count);
	return buffers->size > INJECT_MAX ? -FI_EMSGSIZE : 0;
}

static int measure(const struct call *call, struct atomic_operands *operands,
		   struct buffers *results)
{
	bool only_reads = call->operation == FI_ATOMIC_READ;
	struct fi_atomic_attr attr;
	int r = atomic_query(NULL, call->datatype, call->operation, &attr, call->family);

	if (!r && !only_reads)
		r = to_buffers(&operands->values, call->values, attr.size);
	if (!r)
		r = to_buffers(&operands->comparands, call->comparands, attr.size);
	if (!r)
		r = to_buffers(results, call->results, attr.size);
	if (r < 0)
		return r;
	operands->len = only_reads ? results->size : operands->values.size;
	if ((call->family && results->size != operands->len) ||
	    (call->family == FI_COMPARE_ATOMIC && operands->comparands.size != operands->len))
		return -FI_EINVAL;
	return 0;
}

static ssize_t post(struct fid_ep *fid, const struct call *call, uint64_t flags)
{
	struct atomic_operands operands = { call->datatype, call->operation };
	struct rma_request request = { .addr = call->to,
				       .address = call->address,
				       .key = call->key,
				       .data = call->data,
				       .flags = FI_ATOMIC | (call->family ? FI_READ : FI_WRITE) |
						flags,
				       .context = call->context };
	int r = measure(call, &operands, &request.buffers);

	if (r < 0)
		return r;

	struct transport *transport = posting_begin(fid);
	return transport ? posting_end(transport, initiate_atomic(transport, &request, &operands))
			 : -FI_EOPBADSTATE;
}

static ssize_t post_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t family,
			struct list comparands, struct list results, uint64_t flags)
{
	if (flags & (REFUSED_FLAGS | FI_TAGGED))
		return -FI_EBADFLAGS;
	if (msg->rma_iov_count != 1)
		return -FI_EINVAL;

	struct call call = { family,
			     { msg->msg_iov, msg->iov_count },
			     comparands,
			     results,
			     msg->addr,
			     msg->rma_iov->addr,
			     msg->rma_iov->key,
			     msg->datatype,
			     msg->op,
			     msg->context,
			     msg->data };
	return post(fid, &call, tx_flags(fid, flags));
}

static ssize_t update_parts(struct fid_ep *fid, const struct fi_ioc *values, void **desc,
			    size_t count, fi_addr_t to, uint64_t address, uint64_t key,
			    enum fi_datatype datatype, enum fi_op operation, void *context)
{
	struct call call = {
		.values = { values, count }, .to = to, address, key, datatype, operation, context
	};

	return post(fid, &call, tx_defaults(fid));
}

static ssize_t update(struct fid_ep *fid, const void *buf, size_t count, void *desc, fi_addr_t to,
		      uint64_t address, uint64_t key, enum fi_datatype datatype,
		      enum fi_op operation, void *context)
{
	return update_parts(fid, &(struct fi_ioc){ (void *)buf, count }, NULL, 1, to, address, key,
			    datatype, operation, context);
}

static ssize_t update_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return post_msg(fid, msg, 0, (struct list){ 0 }, (struct list){ 0 }, flags);
}

static ssize_t inject(struct fid_ep *fid, const void *buf, size_t count, fi_addr_t to,
		      uint64_t address, uint64_t key, enum fi_datatype datatype,
		      enum fi_op operation)
{
	struct call call = { .values = { &(struct fi_ioc){ (void *)buf, count }, 1 },
			     .to = to,
			     address,
			     key,
			     datatype,
			     operation };

	return post(fid, &call, FI_INJECT);
}

static ssize_t fetch_parts(struct fid_ep *fid, const struct fi_ioc *values, void **desc,
			   size_t count, struct fi_ioc *results, void **result_desc,
			   size_t result_count, fi_addr_t to, uint64_t address, uint64_t key,
			   enum fi_datatype datatype, enum fi_op operation, void *context)
{
	struct call call = { FI_FETCH_ATOMIC,
			     { values, count },
			     { 0 },
			     { results, result_count },
			     to,
			     address,
			     key,
			     datatype,
			     operation,
			     context };

	return post(fid, &call, tx_defaults(fid));
}

static ssize_t fetch(struct fid_ep *fid, const void *buf, size_t count, void *desc, void *result,
		     void *result_desc, fi_addr_t to, uint64_t address, uint64_t key,
		     enum fi_datatype datatype, enum fi_op operation, void *context)
{
	return fetch_parts(fid, &(struct fi_ioc){ (void *)buf, count }, NULL, 1,
			   &(struct fi_ioc){ result, count }, NULL, 1, to, address, key, datatype,
			   operation, context);
}

static ssize_t fetch_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			 struct fi_ioc *results, void **result_desc, size_t result_count,
			 uint64_t flags)
{
	return post_msg(fid, msg, FI_FETCH_ATOMIC, (struct list){ 0 },
			(struct list){ results, result_count }, flags);
}

static ssize_t compare_parts(struct fid_ep *fid, const struct fi_ioc *values, void **desc,
			     size_t count, const struct fi_ioc *comparands, void **comparand_desc,
			     size_t comparand_count, struct fi_ioc *results, void **result_desc,
			     size_t result_count, fi_addr_t to, uint64_t address, uint64_t key,
			     enum fi_datatype datatype, enum fi_op operation, void *context)
{
	struct call call = { FI_COMPARE_ATOMIC,
			     { values, count },
			     { comparands, comparand_count },
			     { results, result_count },
			     to,
			     address,
			     key,
			     datatype,
			     operation,
			     context };

	return post(fid, &call, tx_defaults(fid));
}

static ssize_t compare(struct fid_ep *fid, const void *buf, size_t count, void *desc,
		       const void *comparand, void *comparand_desc, void *result, void *result_desc,
		       fi_addr_t to, uint64_t address, uint64_t key, enum fi_datatype datatype,
		       enum fi_op operation, void *context)
{
	return compare_parts(fid, &(struct fi_ioc){ (void *)buf, count }, NULL, 1,
			     &(struct fi_ioc){ (void *)comparand, count }, NULL, 1,
			     &(struct fi_ioc){ result, count }, NULL, 1, to, address, key, datatype,
			     operation, context);
}

static ssize_t compare_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			   const struct fi_ioc *comparands, void **comparand_desc,
			   size_t comparand_count, struct fi_ioc *results, void **result_desc,
			   size_t result_count, uint64_t flags)
{
	return post_msg(fid, msg, FI_COMPARE_ATOMIC, (struct list){ comparands, comparand_count },
			(struct list){ results, result_count }, flags);
}

static int limit_of(uint64_t family, enum fi_datatype datatype, enum fi_op operation, size_t *count)
{
	struct fi_atomic_attr attr;
	int r = atomic_query(NULL, datatype, operation, &attr, family);

	if (!r)
		*count = attr.count;
	return r;
}

static int update_limit(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op operation,
			size_t *count)
{
	return limit_of(0, datatype, operation, count);
}

static int fetch_limit(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op operation,
		       size_t *count)
{
	return limit_of(FI_FETCH_ATOMIC, datatype, operation, count);
}

static int compare_limit(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op operation,
			 size_t *count)
{
	return limit_of(FI_COMPARE_ATOMIC, datatype, operation, count);
}

struct fi_ops_atomic atomic_ops = {
	.size = sizeof(atomic_ops),
	.write = update,
	.writev = update_parts,
	.writemsg = update_msg,
	.inject = inject,
	.readwrite = fetch,
	.readwritev = fetch_parts,
	.readwritemsg = fetch_msg,
	.compwrite = compare,
	.compwritev = compare_parts,
	.compwritemsg = compare_msg,
	.writevalid = update_limit,
	.readwritevalid = fetch_limit,
	.compwritevalid = compare_limit,
};
