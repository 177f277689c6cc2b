/* A domain: the endpoints, queues and regions that share one lock and one progress engine. */
#pragma once

#include <rdma/fi_domain.h>

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		void *context);
