#include "daemon/link/upkeep.h"
#include "daemon/link/connect.h"

enum {
	LINKS_PER_TURN = 32,
	FAILURES_PER_SLICE = 256,
	/* With more links than this, one that has no connection goes as soon as it is not wanted.
	 */
	LINGERING_MAX = 256,
};

#define PING_NS SEC(2)
/* Silence that may mean a restart, which only a hello can tell. */
#define SUSPICION_NS MSEC(10)
/* A hello that is no longer needed is kept this long, in case the silence returns. */
#define SPARE_HELLO_NS SEC(1)
/* Between hellos that only keep the status of an idle link true. */
#define IDLE_RETRY_NS SEC(1)

static void take_requests(struct link *link)
{
	uint64_t now_ns = link->table->now_ns;

	if (link->dial_asked && !link->connection)
		link->dial_until_ns = now_ns + link->table->settings.peer_timeout_ns;
	if (link->ping_asked) {
		link->was_pinged = true;
		link->ping_until_ns = now_ns + PING_NS;
		if (link->connection)
			connection_probe(link->connection);
	}
	link->dial_asked = link->ping_asked = false;
}

/* The next hello may have to leave from elsewhere. Only the sole link to an address may leave that
 * open, or two could end up between one pair of addresses. Returns false if @link was freed. */
static bool forget_local_address(struct link *link)
{
	struct link *other = link_find_sibling(link);

	if (other)
		return !link_merge(link, other);
	link->local = (struct ip){ 0 };
	return true;
}

static bool fail_some_streams(struct link *link, struct alarm *alarm)
{
	alarm->rang = true;
	return link_fail_streams(link, FAILURES_PER_SLICE) || forget_local_address(link);
}

static bool fail(struct link *link, const char *why, struct alarm *alarm)
{
	link->table->counters.link_timeouts += !link->is_down;
	if (connect_finds_mtu_too_small(link))
		why = MTU_TOO_SMALL;
	/* A cause that is already known says more than the timeout does. */
	if (link->wrong_version || (link->is_down && !link->connection && !link->dial.hello))
		why = link->last_error;
	link_set_error(link, why);
	link->calling_ns = link->dial_until_ns = 0;
	return fail_some_streams(link, alarm);
}

static bool is_wanted(struct link *link, struct alarm *alarm)
{
	if (link->dial_until_ns && alarm_due(alarm, link->dial_until_ns))
		link->dial_until_ns = 0;
	if (link->ping_until_ns && alarm_due(alarm, link->ping_until_ns)) {
		link->ping_until_ns = 0;
		if (!link->connection && !link->is_down)
			link_set_error(link,
				       "no answer: it is down or filtered, or its key and this "
				       "node's differ");
	}
	bool wanted = link_has_streams(link) || link->dial_until_ns || link->ping_until_ns ||
		      link->dial_asked || link->ping_asked;

	if (wanted)
		link->idle_ns = 0;
	else if (!link->idle_ns)
		link->idle_ns = alarm->now_ns;
	return wanted;
}

/* A peer that is heard has not restarted, and one that keeps proving so is asked less often: if it
 * is overloaded, handshakes make that worse. */
static uint64_t suspicion_ns(const struct link *link)
{
	const struct connection *connection = link->connection;
	uint64_t timeout_ns = link->table->settings.peer_timeout_ns;
	uint64_t silent_ns = MIN(MAX(connection->unanswered_ns, connection->heard_ns),
				 connection->unanswered_ns + keepalive_pause_ns(timeout_ns));

	return MAX(silent_ns + SUSPICION_NS + 3 * rtt_timeout_ns(connection_rtt(connection)),
		   connection->keyed_ns + connect_pause_ns(link));
}

/* It stays true until the hello is answered, so it must not ask for another turn. */
static bool is_due_a_hello(const struct link *link, struct alarm *alarm)
{
	const struct mesh_settings *settings = &link->table->settings;
	const struct session *session = link->connection->session;
	uint64_t due_ns = MIN(session->born_ns + settings->rekey_interval_ns,
			      link->connection->unanswered_ns ? suspicion_ns(link) : NEVER);

	if (session->wear >= settings->rekey_bytes || due_ns <= alarm->now_ns)
		return true;
	alarm_due(alarm, due_ns);
	return false;
}

static void run_connected(struct link *link, bool wanted, struct alarm *alarm)
{
	uint64_t timeout_ns = link->table->settings.peer_timeout_ns;

	connection_run_timers(link->connection, timeout_ns, alarm);
	if (link->futile_welcomes && connection_works(link->connection))
		link->futile_welcomes = 0;
	/* A link that nobody wants does not call by itself: it would wake a peer that dropped it.
	 */
	if (link->wants_keys || link->wants_connection || (wanted && is_due_a_hello(link, alarm)))
		connect_run(link, retry_pause_ns(timeout_ns), alarm);
	else if (link->dial.hello && alarm_due(alarm, link->dial.retry_ns + SPARE_HELLO_NS))
		link_stop_dialling(link);
	if (link->connection->session->wear >= WEAR_MAX) {
		link_end_connection(link);
		alarm->rang = true;
	}
}

static void run_unconnected(struct link *link, bool wanted, struct alarm *alarm)
{
	uint64_t timeout_ns = link->table->settings.peer_timeout_ns;

	link->calling_ns = wanted ? link->calling_ns ?: alarm->now_ns : 0;
	if (ip_is_link_local(&link->remote)) {
		link_set_error(link, LINK_LOCAL);
		out_streams_fail(&link->out, true, 0, SLOTS_MAX);
	} else if (wanted) {
		alarm_due(alarm, link->calling_ns + timeout_ns);
		connect_run(link, retry_pause_ns(timeout_ns), alarm);
	} else if (link->is_down && (link->heard_ns || link->was_pinged)) {
		connect_run(link, IDLE_RETRY_NS, alarm);
	} else {
		link_stop_dialling(link);
	}
}

/* A link that nobody wants stays a while, to be used again or to show why it failed. */
static bool has_lingered(const struct link *link, bool is_silent, struct alarm *alarm)
{
	/* Silence then only means that the peer has dropped it first. */
	if (link->connection ? is_silent
			     : link->table->counters.links > LINGERING_MAX && !link->was_pinged)
		return true;
	return alarm_due(alarm, link->idle_ns + link->table->settings.idle_timeout_ns);
}

/* Returns false if @link was freed. */
static bool check_timers(struct link *link, struct alarm *alarm)
{
	const struct connection *connection = link->connection;
	uint64_t timeout_ns = link->table->settings.peer_timeout_ns;
	uint64_t unanswered_ns = connection ? connection->unanswered_ns : link->calling_ns;
	bool wanted = is_wanted(link, alarm);
	bool is_silent = unanswered_ns && alarm_due(alarm, unanswered_ns + timeout_ns);

	if (!wanted && has_lingered(link, is_silent, alarm)) {
		link_free(link);
		return false;
	}
	if (link->slots_failed)
		return fail_some_streams(link, alarm);
	if (is_silent)
		return fail(link, "no answer within net.peer_timeout", alarm);
	if (connection && connection->stranded_ns &&
	    alarm_due(alarm, connection->stranded_ns + timeout_ns))
		return fail(link,
			    "no path could carry data within net.peer_timeout: see "
			    "net.drivers, net.include, net.exclude and the MTU",
			    alarm);
	if (connection)
		run_connected(link, wanted, alarm);
	else
		run_unconnected(link, wanted, alarm);
	return true;
}

static void take_turn(struct link *link)
{
	struct link_table *table = link->table;
	struct alarm early = { table->now_ns, NEVER }, alarm = early;

	take_requests(link);
	if (link->timer_fired && !check_timers(link, &early))
		return;
	link->timer_fired = false;
	out_streams_reap(&link->out);
	bool has_more = link->connection && connection_send(link->connection, table->now_ns);

	/* Sending touches the link as it goes; only what is left over needs another turn. */
	link_untouch(link);
	/* With nobody left to share a system call, the packets need not wait for the timers. */
	if (TAILQ_EMPTY(&table->ready))
		rails_flush(table->rails);
	if (!check_timers(link, &alarm))
		return;
	if (has_more || alarm.rang || out_streams_have_finished(&link->out) || link->dial_asked ||
	    link->ping_asked)
		link_touch(link);
	timers_set(&table->timers, &link->timer, alarm.wake_ns);
}

void upkeep_run(struct link_table *table, uint64_t now_ns)
{
	struct meter_entry *granted;

	table->now_ns = now_ns;
	while (meter_deadline(table->meter) <= table->now_ns &&
	       (granted = meter_grant(table->meter, table->now_ns)))
		link_touch(CONTAINER_OF(granted, struct link, dial.turn));
	while (timers_next_ns(&table->timers) <= table->now_ns) {
		struct link *link = link_at(table, 0);

		timers_set(&table->timers, &link->timer, NEVER);
		link->timer_fired = true;
		link_touch(link);
	}
	/* A link that wants another turn goes to the back, and gets it in the next call. */
	table->turn++;
	for (int i = 0; i < LINKS_PER_TURN; i++) {
		struct link *link = TAILQ_FIRST(&table->ready);

		if (!link || link->turn == table->turn)
			break;
		link->turn = table->turn;
		take_turn(link);
	}
}

uint64_t upkeep_deadline(const struct link_table *table)
{
	if (!TAILQ_EMPTY(&table->ready) || table->now_ns < table->rails->poll_until_ns)
		return 0;
	return MIN(timers_next_ns(&table->timers), meter_deadline(table->meter));
}

void upkeep_ask_to_dial(struct link *link)
{
	link->dial_asked = true;
	link_touch(link);
}

void upkeep_ask_to_ping(struct link *link)
{
	link->ping_asked = true;
	link->wrong_version = false;
	link_hurry(link);
}
