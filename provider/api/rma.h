/* The calls of fi_rma(3). */
#pragma once

#include <rdma/fi_rma.h>

extern struct fi_ops_rma rma_ops;
