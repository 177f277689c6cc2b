/* The [dapl] section. The names are those of Open MPI's uDAPL transport. */
#pragma once

#include "daemon/config/lists.h"

struct dapl_config {
	struct device_list if_include, if_exclude; /* at least one is empty */
	uint64_t max_modules;
	uint64_t timeout_ns;

	uint64_t eager_limit;
	uint64_t num_recvs, num_sends, sr_win;
	uint64_t max_request_dtos;

	bool use_eager_rdma;
	uint64_t max_eager_rdma_peers, eager_rdma_num, eager_rdma_win;

	uint64_t rdma_pipeline_send_length, rdma_pipeline_frag_size, rdma_pipeline_depth;

	uint64_t free_list_num, free_list_inc, free_list_max;
	uint64_t buffer_alignment;

	uint64_t async_evd_qlen, conn_evd_qlen, dto_evd_qlen;
};
