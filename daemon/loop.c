#include "daemon/loop.h"

#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/clients.h"
#include "daemon/config/config.h"
#include "daemon/flows/inspect.h"
#include "daemon/net/net.h"
#include "daemon/report/report.h"
#include "daemon/state/store.h"
#include "shm/wait_policy.h"

#include <errno.h>
#include <event2/event.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

/* While the loop polls, this is how long a doorbell or a request may wait. */
#define EVENTS_EVERY_NS USEC(40)

struct loop {
	const struct config *config;
	struct event_base *events;
	struct clients *clients;
	struct net *net;
	struct reporter *reporter;
	bool stopping;

	/* libevent's own timers count in milliseconds, and a link's in microseconds. */
	int timer_fd;
	struct event *timer;
	uint64_t timer_ns;

	uint64_t events_ns;
	struct loop_policy policy;
	bool is_boosted;
	int usual_nice;
};

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
	uint64_t expiries;

	if (read(fd, &expiries, sizeof(expiries)) > 0)
		((struct loop *)argument)->timer_ns = NEVER;
}

/* A timer that is already set for sooner stays: waking early costs less than setting it. */
static void wake_by(struct loop *loop, uint64_t deadline_ns)
{
	struct itimerspec setting = { .it_value = { (time_t)(deadline_ns / SEC(1)),
						    (long)(deadline_ns % SEC(1)) } };

	if (deadline_ns >= loop->timer_ns)
		return;
	loop->timer_ns = deadline_ns;
	timerfd_settime(loop->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

static struct loop_turn take_turn(struct loop *loop, uint64_t now_ns)
{
	struct loop_turn turn = { .start_ns = now_ns };

	turn.worked = turn.fed = clients_poll(loop->clients, now_ns);
	/* Sending takes long enough that round trips would seem shorter than they are. */
	if (net_transmit(loop->net, now_ns)) {
		now_ns = clock_now_ns();
		turn.worked = true;
	}
	if (net_receive(loop->net, now_ns)) {
		clients_wake(loop->clients);
		net_transmit(loop->net, clock_now_ns());
		turn.worked = true;
	}
	clients_wake(loop->clients);
	turn.demand = clients_want_core(loop->clients);
	return turn;
}

/* @step is a nap or a sleep. Returns false if there turned out to be work. */
static bool try_to_sleep(struct loop *loop, enum wait_step step, uint64_t now_ns)
{
	if (step == WAIT_SLEEP && !clients_prepare_sleep(loop->clients))
		return false;

	uint64_t deadline_ns = net_prepare_sleep(loop->net, now_ns);
	if (deadline_ns <= now_ns)
		return false;
	wake_by(loop, step == WAIT_NAP ? clock_now_ns() + WAIT_NAP_NS
				       : loop_policy_wake_time(&loop->policy, now_ns, deadline_ns));
	event_base_loop(loop->events, EVLOOP_ONCE);
	loop->events_ns = clock_now_ns();
	loop_policy_note_wakeup(&loop->policy, step, loop->events_ns);
	return true;
}

static void yield(struct loop *loop)
{
	uint64_t before_ns = clock_now_ns();

	sched_yield();
	loop_policy_note_yield(&loop->policy, before_ns, clock_now_ns());
}

/* The daemon works for all its clients, so on a crowded core it asks for more than one process's
 * share; without the right to, it goes without. At other times the weight would defeat yields. */
static void set_boost(struct loop *loop, bool boosted)
{
	if (boosted == loop->is_boosted)
		return;
	if (boosted)
		loop->usual_nice = getpriority(PRIO_PROCESS, 0);
	loop->is_boosted = boosted;
	setpriority(PRIO_PROCESS, 0,
		    loop->usual_nice - (boosted ? (int)loop->config->daemon.boost : 0));
}

/* Carries out the wait policy. Returns whether another process has had its chance to run. */
static bool share_core(struct loop *loop, const struct loop_turn *turn)
{
	enum wait_step step = loop_policy_next(&loop->policy, turn, loop->config->daemon.spin_ns);

	set_boost(loop, wait_policy_crowded(&loop->policy.core, turn->start_ns));
	if (step == WAIT_POLL)
		return false;
	if (step != WAIT_YIELD)
		return try_to_sleep(loop, step, turn->start_ns);
	yield(loop);
	return true;
}

static bool events_are_due(const struct loop *loop, const struct loop_turn *turn, bool has_yielded)
{
	if (loop->events_ns > turn->start_ns) /* it has just slept in them */
		return false;
	/* Many slow senders are each too quiet to be polled, so they ring. */
	if (!turn->worked && clients_are_ringing(loop->clients))
		return true;
	/* Straight after a yield a client has most likely just written, and that comes first. */
	return turn->start_ns >= loop->events_ns + (has_yielded ? 4 : 1) * EVENTS_EVERY_NS;
}

void loop_run(struct loop *loop)
{
	while (!loop->stopping) {
		struct loop_turn turn = take_turn(loop, clock_now_ns());
		bool has_yielded = share_core(loop, &turn);

		if (events_are_due(loop, &turn, has_yielded)) {
			event_base_loop(loop->events, EVLOOP_NONBLOCK | EVLOOP_ONCE);
			loop->events_ns = turn.start_ns;
		}
	}
}

void loop_stop(struct loop *loop)
{
	loop->stopping = true;
}

static int open_timer(struct loop *loop)
{
	loop->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (loop->timer_fd >= 0)
		loop->timer = event_new(loop->events, loop->timer_fd, EV_READ | EV_PERSIST,
					on_timer, loop);
	if (loop->timer && !event_add(loop->timer, NULL))
		return 0;
	log_error("cannot make a timer: %s", strerror(errno));
	return -ENOMEM;
}

static int start_serving(struct loop *loop, const struct store *store, int listener)
{
	struct report_sources sources = clients_report_sources(loop->clients, loop->net);

	sources.keeper_error = store_keeper_error(store);
	loop->reporter = reporter_new(&sources);
	if (!loop->reporter)
		return -ENOMEM;
	return clients_start(loop->clients, loop->net, listener, reporter_handler(loop->reporter));
}

int loop_open(struct loop **opened, const struct config *config, struct event_base *events,
	      struct store *store, const struct store_contents *contents)
{
	struct loop *loop = malloc(sizeof(*loop));

	if (!loop)
		return -ENOMEM;
	*loop = (struct loop){ .config = config, .events = events, .timer_ns = NEVER };
	wait_policy_init(&loop->policy.core, 0, time_a_syscall());

	int r = open_timer(loop);
	if (!r)
		r = clients_open(&loop->clients, config, events, store, contents);
	if (!r)
		r = net_open(&loop->net, config, events, clients_stream_host(loop->clients),
			     clients_node_id(loop->clients));
	if (!r)
		r = start_serving(loop, store, contents->listener);
	if (r < 0) {
		loop_close(loop);
		return r;
	}
	*opened = loop;
	return 0;
}

int loop_reload(struct loop *loop, const struct config *config)
{
	int r = net_reload(loop->net, config);

	if (r < 0)
		return r;
	loop->config = config;
	clients_reconfigure(loop->clients, config);
	return 0;
}

void loop_pause_reports(struct loop *loop, bool is_paused)
{
	reporter_pause(loop->reporter, is_paused);
}

uint64_t loop_backlog(struct loop *loop, bool log_flows)
{
	return inspect_backlog(clients_endpoints(loop->clients), log_flows);
}

void loop_close(struct loop *loop)
{
	if (!loop)
		return;
	if (loop->net)
		net_close(loop->net);
	clients_close(loop->clients);
	reporter_free(loop->reporter);
	if (loop->timer)
		event_free(loop->timer);
	close_if_valid(&loop->timer_fd);
	free(loop);
}
