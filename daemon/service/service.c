#include "daemon/service/service.h"

#include "daemon/base/descriptors.h"
#include "daemon/base/jobs.h"
#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/loop.h"
#include "daemon/service/boost.h"
#include "daemon/state/store.h"
#include "proto/control.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>

enum { DRAIN_POLL_MS = 10, KEEPALIVES_PER_WATCHDOG_PERIOD = 4 };

static const int handled_signals[] = { SIGHUP, SIGINT, SIGTERM, SIGUSR1 };

struct reload {
	struct job job;
	struct config *next; /* NULL if it could not be loaded */
	bool is_running;
	bool is_stale; /* the signal has come again */
};

struct service {
	const struct options *options;
	struct config config;
	struct event_base *events;
	struct store *store;
	struct loop *loop;
	struct event signals[COUNT_OF(handled_signals)], watchdog, drain_poll, drain_deadline;
	bool draining;

	/* Whatever reads files or talks to systemd runs on this thread. */
	struct job_queue *jobs;
	struct reload reload;
	struct job stopping_notice;
	struct {
		struct job job;
		bool is_running;
	} keepalive;
};

static void start_timer(struct service *service, struct event *timer, event_callback_fn callback,
			uint64_t period_ns)
{
	struct timeval period = timeval_of(period_ns);

	event_assign(timer, service->events, -1, EV_PERSIST, callback, service);
	event_add(timer, &period);
}

static void apply_log_level(const struct config *config)
{
	log_set_level(LOG_ERR + (int)config->daemon.log_level);
}

/* The loop holds a pointer to the service's config, so that object changes in place. */
static bool swap_config(struct service *service, const struct config *next)
{
	AUTO_FREE struct config *previous = malloc(sizeof(*previous));

	if (!previous)
		return false;
	*previous = service->config;
	service->config = *next;
	if (!store_configure(service->store, next) && !loop_reload(service->loop, &service->config))
		return true;
	service->config = *previous;
	store_configure(service->store, previous);
	return false;
}

static void reload(struct service *service);

/* Files and the user database may be on a server that is slow to answer. */
static void load_settings(struct job *job)
{
	struct service *service = CONTAINER_OF(job, struct service, reload.job);
	AUTO_FREE struct config *next = malloc(sizeof(*next));

	if (next && options_load(service->options, next)) {
		boost_autogroup(next);
		service->reload.next = next;
		next = NULL;
	}
}

static void apply_settings(struct job *job)
{
	struct service *service = CONTAINER_OF(job, struct service, reload.job);
	AUTO_FREE struct config *next = service->reload.next;
	bool is_stale = service->reload.is_stale;

	service->reload = (struct reload){ 0 };
	if (is_stale) {
		reload(service);
		return;
	}
	loop_pause_reports(service->loop, false);
	if (next)
		config_keep_fixed(next, &service->config);
	if (!next || !swap_config(service, next)) {
		log_error("reload failed; the old settings stay");
		return;
	}
	apply_log_level(&service->config);
	log_info("reloaded");
}

/* Reports wait meanwhile, so that whoever sent the signal can tell when it is done. */
static void reload(struct service *service)
{
	if (service->reload.is_running) {
		service->reload.is_stale = true;
		return;
	}
	loop_pause_reports(service->loop, true);
	service->reload = (struct reload){ { load_settings, apply_settings }, .is_running = true };
	job_queue_submit(service->jobs, &service->reload.job);
}

static void on_drain_poll(int fd, short what, void *argument)
{
	struct service *service = argument;

	if (!loop_backlog(service->loop, false))
		loop_stop(service->loop);
}

static void on_drain_deadline(int fd, short what, void *argument)
{
	loop_stop(((struct service *)argument)->loop);
}

static void notify_stopping(struct job *job)
{
	sd_notify(false, "STOPPING=1");
}

static void start_draining(struct service *service)
{
	if (service->draining)
		return;
	service->draining = true;
	log_info("stopping, once what was sent is delivered");
	service->stopping_notice = (struct job){ notify_stopping };
	job_queue_submit(service->jobs, &service->stopping_notice);
	start_timer(service, &service->drain_poll, on_drain_poll, MSEC(DRAIN_POLL_MS));
	start_timer(service, &service->drain_deadline, on_drain_deadline,
		    service->config.daemon.drain_timeout_ns);
}

static void on_signal(int signal, short what, void *argument)
{
	struct service *service = argument;

	if (signal == SIGHUP)
		reload(service);
	else if (signal == SIGUSR1)
		start_draining(service);
	else
		loop_stop(service->loop);
}

static void send_keepalive(struct job *job)
{
	sd_notify(false, "WATCHDOG=1");
}

static void finish_keepalive(struct job *job)
{
	CONTAINER_OF(job, struct service, keepalive.job)->keepalive.is_running = false;
}

/* The timer is the loop's, so that the watchdog notices a loop that hangs. */
static void on_watchdog(int fd, short what, void *argument)
{
	struct service *service = argument;

	if (service->keepalive.is_running)
		return;
	service->keepalive.is_running = true;
	service->keepalive.job = (struct job){ send_keepalive, finish_keepalive };
	job_queue_submit(service->jobs, &service->keepalive.job);
}

/* Signals that come during the start wait for the loop. In each turn they go before other events,
 * so that a query which follows SIGHUP waits for the reload. */
static bool catch_signals(struct service *service)
{
	signal(SIGPIPE, SIG_IGN);
	if (event_base_priority_init(service->events, 2) < 0)
		return false;
	for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
		evsignal_assign(&service->signals[i], service->events, handled_signals[i],
				on_signal, service);
		event_priority_set(&service->signals[i], 0);
		if (event_add(&service->signals[i], NULL) < 0)
			return false;
	}
	return true;
}

/* Each endpoint takes descriptors, and each hardware rail locked memory. */
static void raise_limit(int resource)
{
	struct rlimit limit;

	if (!getrlimit(resource, &limit))
		setrlimit(resource, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

static void serve(struct service *service)
{
	uint64_t watchdog_us;

	if (sd_watchdog_enabled(false, &watchdog_us) > 0)
		start_timer(service, &service->watchdog, on_watchdog,
			    USEC(watchdog_us) / KEEPALIVES_PER_WATCHDOG_PERIOD);
	log_info("version " XPORT_VERSION " is ready on %s", control_socket_path());
	sd_notify(false, "READY=1");
	log_set_waiting(false);
	loop_run(service->loop);
	log_set_waiting(true);
	job_queue_drain(service->jobs);
	if (!service->draining) {
		store_flush(service->store);
		log_info("exiting; clients and their messages wait for the next daemon");
		return;
	}

	uint64_t undelivered = loop_backlog(service->loop, true);
	if (undelivered)
		log_warning("stopped with %" PRIu64 " bytes undelivered", undelivered);
	else
		log_info("stopped with everything delivered");
}

static int open_and_serve(struct service *service)
{
	const struct store_paths paths = { control_socket_path(), getenv("XPORT_KEEPER_SOCKET") };
	struct store_contents contents;

	int r = store_open(&service->store, &paths, &service->config, service->events, &contents);
	if (r < 0)
		return r;
	r = loop_open(&service->loop, &service->config, service->events, service->store, &contents);
	free(contents.fds);
	if (!r) {
		serve(service);
		loop_close(service->loop);
	}
	if (service->draining)
		store_abandon(service->store);
	else
		store_close(service->store);
	return r;
}

int service_run(const struct options *options)
{
	static struct service service;

	service.options = options;
	service.events = event_base_new();
	if (!service.events || !catch_signals(&service)) {
		log_error("cannot set up the event loop: %m");
		return EXIT_FAILURE;
	}
	if (!options_load(options, &service.config))
		return EX_CONFIG;
	apply_log_level(&service.config);
	boost_autogroup(&service.config);
	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);
	descriptors_reserve();

	int r = job_queue_open(&service.jobs, service.events);
	if (r < 0)
		log_error("cannot start a control thread: %s", strerror(-r));
	else
		r = open_and_serve(&service);
	job_queue_close(service.jobs);
	/* The event base stays, and with it the handlers: a late signal must not change the end. */
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
