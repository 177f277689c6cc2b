/* The calls of fi_msg(3) and fi_tagged(3). */
#pragma once

#include <rdma/fi_tagged.h>

extern struct fi_ops_msg msg_ops;
extern struct fi_ops_tagged tagged_ops;
