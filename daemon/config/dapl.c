/* The [dapl] rows of the settings table. */
#include "daemon/config/setting.h"

#define NUMBER(key, kind, initial, least, most)                                                    \
	{                                                                                          \
		"dapl." #key, &(kind), FIELD(dapl.key), .fallback = (initial), .min = (least),     \
							.max = (most)                              \
	}

enum { QUEUE_MAX = 4096, DISPATCHER_MAX = 1 << 20 };

static const struct setting rows[] = {
	{ "dapl.if_include", &type_devices, FIELD(dapl.if_include), .fallback = "" },
	{ "dapl.if_exclude", &type_devices, FIELD(dapl.if_exclude), .fallback = "" },
	NUMBER(max_modules, type_count, "8", 1, 64),
	{ "dapl.timeout", &type_duration, FIELD(dapl.timeout_ns), .fallback = "10s", .min = USEC(1),
	  .max = SEC(3600) },
	NUMBER(eager_limit, type_size, "8KiB", KIB(2), KIB(16)),
	NUMBER(num_recvs, type_count, "8", 1, QUEUE_MAX),
	NUMBER(num_sends, type_count, "7", 1, QUEUE_MAX),
	NUMBER(sr_win, type_count, "4", 1, QUEUE_MAX),
	NUMBER(max_request_dtos, type_count, "76", 1, 16384),
	{ "dapl.use_eager_rdma", &type_bool, FIELD(dapl.use_eager_rdma), .fallback = "yes" },
	NUMBER(max_eager_rdma_peers, type_count, "16", 0, 65536),
	NUMBER(eager_rdma_num, type_count, "32", 1, QUEUE_MAX),
	NUMBER(eager_rdma_win, type_count, "28", 1, QUEUE_MAX),
	NUMBER(rdma_pipeline_send_length, type_size, "512KiB", 0, GIB(1024)),
	NUMBER(rdma_pipeline_frag_size, type_size, "128KiB", KIB(32), MIB(1)),
	NUMBER(rdma_pipeline_depth, type_count, "4", 1, 64),
	NUMBER(free_list_num, type_count, "8", 1, QUEUE_MAX),
	NUMBER(free_list_inc, type_count, "8", 1, QUEUE_MAX),
	NUMBER(free_list_max, type_limit, "unlimited", 1, 1 << 20),
	NUMBER(buffer_alignment, type_count, "256", 1, 4096),
	NUMBER(async_evd_qlen, type_count, "256", 1, DISPATCHER_MAX),
	NUMBER(conn_evd_qlen, type_count, "256", 1, DISPATCHER_MAX),
	NUMBER(dto_evd_qlen, type_count, "256", 1, DISPATCHER_MAX),
};

static struct conflict check(const struct config *config)
{
	const struct dapl_config *dapl = &config->dapl;

	if (dapl->if_include.count && dapl->if_exclude.count)
		return (struct conflict){ "dapl.if_include", "dapl.if_exclude", "cannot go with" };
	/* A sender would run out of credit before its receiver had enough to give back. */
	if (dapl->sr_win > dapl->num_sends)
		return (struct conflict){ "dapl.sr_win", "dapl.num_sends", "must not exceed" };
	if (dapl->sr_win > dapl->num_recvs)
		return (struct conflict){ "dapl.sr_win", "dapl.num_recvs", "must not exceed" };
	if (dapl->eager_rdma_win > dapl->eager_rdma_num)
		return (struct conflict){ "dapl.eager_rdma_win", "dapl.eager_rdma_num",
					  "must not exceed" };
	if (dapl->free_list_num > dapl->free_list_max)
		return (struct conflict){ "dapl.free_list_num", "dapl.free_list_max",
					  "must not exceed" };
	return (struct conflict){ 0 };
}

const struct setting_table dapl_settings = { rows, COUNT_OF(rows), check };
