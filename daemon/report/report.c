#include "daemon/report/report.h"

#include "daemon/base/util.h"
#include "daemon/memory/quota.h"
#include "daemon/net/net.h"
#include "daemon/report/endpoints.h"
#include "daemon/report/peers.h"
#include "shm/clock.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/utsname.h>

struct reporter {
	struct query_handler handler;
	struct report_sources sources;
	uint64_t started_ns;
	bool is_paused;
	bool lists_feeds, lists_peers, lists_endpoints; /* that are still to come */
	struct peer_writer peers;
	struct endpoint_writer endpoints;
	struct report_writer out;
};

struct counter_writer {
	struct counter_visitor visitor;
	struct report_writer *out;
};

static Report__Usage *usage_of(Report__Usage *all, const struct quotas *quotas,
			       enum capacity capacity)
{
	struct usage usage = quotas_usage(quotas, capacity);

	report__usage__init(&all[capacity]);
	all[capacity].used = usage.used;
	all[capacity].limit = usage.limit;
	return &all[capacity];
}

static void add_node(struct reporter *reporter, uint32_t endpoints)
{
	Report__Report part = REPORT__REPORT__INIT;
	Report__Node node = REPORT__NODE__INIT;
	const struct quotas *quotas = reporter->sources.quotas;
	Report__Usage usages[CAPACITY_COUNT];
	struct utsname host;
	struct stat namespace;

	if (!uname(&host))
		node.name = host.nodename;
	if (!stat("/proc/self/ns/pid", &namespace))
		node.pid_namespace = namespace.st_ino;
	node.version = report_text(XPORT_VERSION);
	node.pid = getpid();
	node.uptime_ns = report_age_ns(&reporter->out, reporter->started_ns);
	node.endpoints = endpoints;
	node.keeper_error = reporter->sources.keeper_error ? -*reporter->sources.keeper_error : 0;
	node.descriptors = usage_of(usages, quotas, CAPACITY_DESCRIPTORS);
	node.send_bytes = usage_of(usages, quotas, CAPACITY_SEND);
	node.receive_bytes = usage_of(usages, quotas, CAPACITY_RECEIVE);
	node.state_bytes = usage_of(usages, quotas, CAPACITY_STATE);
	node.in_state_bytes = usage_of(usages, quotas, CAPACITY_IN_STATE);
	node.mappings = usage_of(usages, quotas, CAPACITY_MAPPINGS);
	part.node = &node;
	report_add(&reporter->out, &part);
}

static int continue_answer(struct reporter *reporter, uid_t uid)
{
	if (reporter->lists_feeds && report_add_feeds(&reporter->out, uid))
		return -EINPROGRESS;
	reporter->lists_feeds = false;
	if (reporter->lists_peers && peer_writer_step(&reporter->peers))
		return -EINPROGRESS;
	reporter->lists_peers = false;
	if (reporter->lists_endpoints && endpoint_writer_step(&reporter->endpoints))
		return -EINPROGRESS;
	if (reporter->lists_endpoints)
		add_node(reporter, reporter->endpoints.count);
	reporter->lists_endpoints = false;
	return 0;
}

static void begin_peers(struct reporter *reporter, struct ip only)
{
	peer_writer_begin(&reporter->peers, &reporter->out, only);
	reporter->lists_peers = true;
}

/* What status and stats have in common. */
static void begin_users_feeds_and_peers(struct reporter *reporter, uid_t uid)
{
	report_add_users(&reporter->out, uid);
	report_begin_feeds(&reporter->out);
	reporter->lists_feeds = true;
	begin_peers(reporter, (struct ip){ { 0 } });
}

static int begin_status(struct reporter *reporter, uid_t uid)
{
	report_add_network(&reporter->out);
	begin_users_feeds_and_peers(reporter, uid);
	endpoint_writer_begin(&reporter->endpoints, &reporter->out, uid);
	reporter->lists_endpoints = true;
	return 0;
}

static void add_counter(struct counter_visitor *visitor, const char *name, enum counter_kind kind,
			const char *help, uint64_t value)
{
	Report__Report part = REPORT__REPORT__INIT;
	Report__Counter counter = REPORT__COUNTER__INIT;

	counter.name = report_text(name);
	counter.gauge = kind == COUNTER_GAUGE;
	counter.help = report_text(help);
	counter.value = value;
	part.n_counters = 1;
	part.counters = (Report__Counter *[]){ &counter };
	report_add(CONTAINER_OF(visitor, struct counter_writer, visitor)->out, &part);
}

static int begin_stats(struct reporter *reporter, uid_t uid)
{
	struct report_writer *out = &reporter->out;
	struct counter_writer writer = { { add_counter }, out };

	out->sources->visit_counters(out->sources->context, &writer.visitor);
	net_visit_counters(out->sources->net, &writer.visitor);
	add_node(reporter, 0);
	begin_users_feeds_and_peers(reporter, uid);
	return 0;
}

static int begin_ping(struct reporter *reporter, const Report__Query *query)
{
	struct report_writer *out = &reporter->out;
	struct mesh *mesh = net_mesh(out->sources->net);
	Report__Report part = REPORT__REPORT__INIT;
	struct ip ip;

	if (query->address.len != sizeof(ip.bytes))
		return -EPROTO;
	memcpy(ip.bytes, query->address.data, sizeof(ip.bytes));
	part.address_is_local = ip_is_none(&ip) || net_is_local(out->sources->net, &ip);
	report_add(out, &part);
	report_add_network(out);
	if (part.address_is_local || !mesh)
		return 0;

	int r = query->topic == REPORT__QUERY__TOPIC__PING_START ? mesh_ping(mesh, &ip) : 0;
	if (!r)
		begin_peers(reporter, ip);
	return r;
}

static int add_answer(struct reporter *reporter, uid_t uid, const Report__Query *query)
{
	switch (query->topic) {
	case REPORT__QUERY__TOPIC__NOTHING:
		return 0;
	case REPORT__QUERY__TOPIC__STATUS:
		return begin_status(reporter, uid);
	case REPORT__QUERY__TOPIC__STATS:
		return begin_stats(reporter, uid);
	case REPORT__QUERY__TOPIC__PING_START:
	case REPORT__QUERY__TOPIC__PING:
		return begin_ping(reporter, query);
	default:
		return -EPROTO;
	}
}

static int begin_answer(struct reporter *reporter, uid_t uid, const uint8_t *packed, size_t len)
{
	Report__Query *query = report__query__unpack(NULL, len, packed);

	quotas_refresh(reporter->sources.quotas);

	int r = query ? add_answer(reporter, uid, query) : -EPROTO;

	report__query__free_unpacked(query, NULL);
	return r;
}

static int answer(struct query_handler *handler, uid_t uid, const uint8_t *query, size_t len)
{
	struct reporter *reporter = CONTAINER_OF(handler, struct reporter, handler);
	struct report_writer *out = &reporter->out;
	bool has_begun = out->fd >= 0;

	int r = reporter->is_paused ? -EAGAIN : has_begun ? 0 : report_begin(out);
	if (r < 0)
		return r;
	out->now_ns = clock_now_ns();
	if (!has_begun)
		r = begin_answer(reporter, uid, query, len);
	if (!r)
		r = continue_answer(reporter, uid);
	if (r == -EINPROGRESS)
		return r;
	out->error = r ?: out->error;
	return report_end(out);
}

struct reporter *reporter_new(const struct report_sources *sources)
{
	struct reporter *reporter = malloc(sizeof(*reporter));

	if (reporter)
		*reporter = (struct reporter){ .handler.answer = answer,
					       .sources = *sources,
					       .started_ns = clock_now_ns(),
					       .out = { .sources = &reporter->sources, .fd = -1 } };
	return reporter;
}

void reporter_free(struct reporter *reporter)
{
	if (reporter)
		close_if_valid(&reporter->out.fd);
	free(reporter);
}

struct query_handler *reporter_handler(struct reporter *reporter)
{
	return &reporter->handler;
}

void reporter_pause(struct reporter *reporter, bool is_paused)
{
	reporter->is_paused = is_paused;
}
