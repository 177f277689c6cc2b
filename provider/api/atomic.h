/* The calls of fi_atomic(3). */
#pragma once

#include <rdma/fi_atomic.h>

extern struct fi_ops_atomic atomic_ops;

int atomic_query(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op operation,
		 struct fi_atomic_attr *attr, uint64_t flags);
