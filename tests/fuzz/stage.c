#include "tests/fuzz/stage.h"

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/clients.h"
#include "daemon/config/config.h"
#include "daemon/net/net.h"
#include "daemon/report/report.h"
#include "daemon/state/store.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { STORED_MAX = 256, TURNS_MAX = 20000 };

static struct config config;
static struct event_base *events;
static struct clients *clients;
static struct net *net;
static struct reporter *reporter;
static uint64_t now_ns;

static struct stored_fd stored[STORED_MAX];
static size_t stored_count;

static int listener;
static struct sockaddr_un address;
static socklen_t address_len = sizeof(address);

int store_put(struct store *store, const char *name, int fd)
{
	if (stored_count == STORED_MAX)
		return -ENOSPC;
	snprintf(stored[stored_count].name, STORE_NAME_MAX, "%s", name);
	stored[stored_count++].fd = dup(fd);
	return 0;
}

void store_drop(struct store *store, const char *name)
{
	for (size_t i = 0; i < stored_count; i++) {
		if (!strcmp(stored[i].name, name)) {
			close(stored[i].fd);
			stored[i] = stored[--stored_count];
			return;
		}
	}
}

static void set_up(void)
{
	static const char *const settings[] = {
		"net.key_file=/nonexistent/xportd.key",
		"shm.pool_initial=64KiB",
		"shm.pool_step=64KiB",
		"shm.pool_max=1MiB",
		"shm.fbox_size=64KiB",
		"shm.fbox_max=1",
	};
	/* An address of just its family asks the kernel for an unused abstract name. */
	struct sockaddr unnamed = { .sa_family = AF_UNIX };

	log_set_level(LOG_ERR);
	events = event_base_new();
	listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	if (!config_load(&config,
			 &(struct config_sources){ .overrides = settings,
						   .override_count = COUNT_OF(settings) }) ||
	    bind(listener, &unnamed, sizeof(unnamed.sa_family)) || listen(listener, SOMAXCONN) ||
	    getsockname(listener, (struct sockaddr *)&address, &address_len))
		abort();
}

void stage_open(void)
{
	struct stored_fd copies[STORED_MAX];

	if (!events)
		set_up();
	for (size_t i = 0; i < stored_count; i++) {
		copies[i] = stored[i];
		copies[i].fd = dup(stored[i].fd);
	}
	if (clients_open(&clients, &config, events, NULL,
			 &(struct store_contents){ copies, stored_count, listener }) ||
	    net_open(&net, &config, events, clients_stream_host(clients), 1))
		abort();

	struct report_sources sources = clients_report_sources(clients, net);
	reporter = reporter_new(&sources);
	if (!reporter || clients_start(clients, net, listener, reporter_handler(reporter)))
		abort();
}

static void stop(void)
{
	net_close(net);
	clients_close(clients);
	reporter_free(reporter);
}

void stage_restart(void)
{
	stop();
	stage_open();
}

void stage_settle(void)
{
	bool worked = true;

	for (int turns = 0; worked; turns++) {
		assert(turns < TURNS_MAX);
		event_base_loop(events, EVLOOP_NONBLOCK | EVLOOP_ONCE);
		worked = clients_poll(clients, now_ns += USEC(100)) ||
			 !clients_prepare_sleep(clients);
		/* A socket that was read may hold more, such as doorbells before its end. */
		worked |= event_base_get_max_events(events, EVENT_BASE_COUNT_ACTIVE, true) > 0;
	}
}

struct timers {
	struct event *found[STORED_MAX];
	size_t count;
};

static int find_timer(const struct event_base *base, const struct event *event, void *argument)
{
	struct timers *timers = argument;

	if (event_get_fd(event) < 0)
		timers->found[timers->count++] = (struct event *)event;
	return timers->count == COUNT_OF(timers->found);
}

void stage_pass_time(void)
{
	struct timers timers = { 0 };

	now_ns += SEC(1);
	event_base_foreach_event(events, find_timer, &timers);
	while (timers.count)
		event_active(timers.found[--timers.count], EV_TIMEOUT, 0);
	stage_settle();
}

void stage_close(void)
{
	for (int rounds = 0; rounds < 2 || stored_count > 1; rounds++) {
		assert(rounds < 100);
		stage_pass_time();
	}
	assert(stored_count == 1);
	stop();
	store_drop(NULL, stored->name);
}

int stage_connect(void)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);

	if (connect(fd, (struct sockaddr *)&address, address_len))
		abort();
	return fd;
}
