#include "daemon/report/report.h"
#include "daemon/base/util.h"
#include "daemon/clients.h"
#include "daemon/link/inspect.h"
#include "daemon/net/net.h"
#include "daemon/report/draft.h"
#include "shm/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>

struct counter_writer {
	struct counter_visitor visitor;
	struct draft *draft;
};

static void append(ProtobufCBuffer *buffer, size_t len, const uint8_t *bytes)
{
	struct draft *draft = CONTAINER_OF(buffer, struct draft, buffer);

	if (fwrite_unlocked(bytes, 1, len, draft->file) != len)
		draft->error = -errno;
}

void draft_add(struct draft *draft, const Report__Report *part)
{
	report__report__pack_to_buffer(part, &draft->buffer);
}

uint64_t draft_age_ns(const struct draft *draft, uint64_t then_ns)
{
	if (!then_ns)
		return 0;
	return draft->now_ns > then_ns ? draft->now_ns - then_ns : 1;
}

struct ip_text draft_ip_text(const struct ip *ip)
{
	return ip_is_none(ip) ? (struct ip_text){ "" } : ip_format(ip);
}

static void add_node(struct draft *draft, uint32_t endpoints)
{
	Report__Report part = REPORT__REPORT__INIT;
	Report__Node node = REPORT__NODE__INIT;
	struct utsname host;
	struct stat namespace;

	if (!uname(&host))
		node.name = host.nodename;
	if (!stat("/proc/self/ns/pid", &namespace))
		node.pid_namespace = namespace.st_ino;
	node.version = draft_text(XPORT_VERSION);
	node.pid = getpid();
	node.uptime_ns = draft_age_ns(draft, draft->sources->started_ns);
	node.endpoints = endpoints;
	part.node = &node;
	draft_add(draft, &part);
}

static void add_status(struct draft *draft, uid_t uid)
{
	draft_add_network(draft);
	draft_add_peers(draft, NULL);
	add_node(draft, draft_add_endpoints(draft, uid));
}

static void add_counter(struct counter_visitor *visitor, const char *name, enum counter_kind kind,
			const char *help, uint64_t value)
{
	Report__Report part = REPORT__REPORT__INIT;
	Report__Counter counter = REPORT__COUNTER__INIT;

	counter.name = draft_text(name);
	counter.gauge = kind == COUNTER_GAUGE;
	counter.help = draft_text(help);
	counter.value = value;
	part.n_counters = 1;
	part.counters = (Report__Counter *[]){ &counter };
	draft_add(CONTAINER_OF(visitor, struct counter_writer, visitor)->draft, &part);
}

static void add_stats(struct draft *draft)
{
	struct counter_writer writer = { { add_counter }, draft };

	clients_visit_counters(draft->sources->clients, &writer.visitor);
	net_visit_counters(draft->sources->net, &writer.visitor);
	draft_add_peers(draft, NULL);
}

static int add_ping(struct draft *draft, const Report__Query *query)
{
	struct mesh *mesh = net_mesh(draft->sources->net);
	Report__Report part = REPORT__REPORT__INIT;
	struct ip ip;

	if (query->address.len != sizeof(ip.bytes))
		return -EPROTO;
	memcpy(ip.bytes, query->address.data, sizeof(ip.bytes));
	part.address_is_local = ip_is_none(&ip) || net_is_local(draft->sources->net, &ip);
	draft_add(draft, &part);
	draft_add_network(draft);
	if (part.address_is_local || !mesh)
		return 0;

	int r = query->topic == REPORT__QUERY__TOPIC__PING_START ? mesh_ping(mesh, &ip) : 0;
	draft_add_peers(draft, &ip);
	return r;
}

static int add_answer(struct draft *draft, uid_t uid, const Report__Query *query)
{
	switch (query->topic) {
	case REPORT__QUERY__TOPIC__NOTHING:
		return 0;
	case REPORT__QUERY__TOPIC__STATUS:
		add_status(draft, uid);
		return 0;
	case REPORT__QUERY__TOPIC__STATS:
		add_stats(draft);
		return 0;
	case REPORT__QUERY__TOPIC__PING_START:
	case REPORT__QUERY__TOPIC__PING:
		return add_ping(draft, query);
	default:
		return -EPROTO;
	}
}

static int write_report(const struct report_sources *sources, uid_t uid, const Report__Query *query)
{
	AUTO_CLOSE int fd = memfd_create("xport-report", MFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	AUTO_CLOSE int stream_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (stream_fd < 0)
		return -errno;
	struct draft draft = { { append }, fdopen(stream_fd, "w"), sources, 0, 0 };
	if (!draft.file)
		return -errno;
	take_fd(&stream_fd);

	draft.now_ns = clock_now_ns();

	int r = add_answer(&draft, uid, query) ?: draft.error;
	if (fclose(draft.file) && !r)
		r = -errno;
	return r ?: take_fd(&fd);
}

int report_answer(const struct report_sources *sources, uid_t uid, const uint8_t *query, size_t len)
{
	Report__Query *unpacked = report__query__unpack(NULL, len, query);
	if (!unpacked)
		return -EPROTO;

	int r = write_report(sources, uid, unpacked);
	report__query__free_unpacked(unpacked, NULL);
	return r;
}
