/* A link's turn, and its timers: when to shake hands, to ping, to give up and to go. */
#include "daemon/link/handshake/initiator.h"
#include "daemon/link/link.h"
#include "daemon/link/send.h"

#include <errno.h>

/* With more links than this, one that has no connection goes as soon as it is not wanted. */
enum { LINGERING_MAX = 256 };

#define PING_NS SEC(2)
#define OLD_SESSION_NS SEC(2)
#define SHRINK_AFTER_NS SEC(1)
/* Silence that may mean a restart, which only a hello can tell. */
#define SUSPICION_NS MSEC(10)

static void take_requests(struct link *link)
{
	uint64_t now_ns = link->mesh->now_ns;

	if (link->dial_asked && !link->connection)
		link->dial_until_ns = now_ns + link->mesh->settings.peer_timeout_ns;
	if (link->ping_asked) {
		link->was_pinged = true;
		link->ping_until_ns = now_ns + PING_NS;
		for (size_t i = 0; i < link->path_count; i++)
			path_probe(&link->paths[i]);
	}
	link->dial_asked = link->ping_asked = false;
}

/* The next hello may have to leave from elsewhere. Only the sole link to an address may leave that
 * open, or two could end up between one pair of addresses. Returns false if @link was freed. */
static bool forget_local_address(struct link *link)
{
	struct link *other = link_find_sibling(link);

	if (!other) {
		link->local = (struct ip){ 0 };
		return true;
	}
	out_streams_move(&link->out, &other->out);
	if (out_streams_count(&link->out))
		return true;
	link_free(link);
	return false;
}

static bool fail(struct link *link, const char *why)
{
	link->mesh->counters.link_timeouts += !link->is_down;
	link_set_error(link, link->wrong_version ? link->last_error : why);
	link->unanswered_ns = link->dial_until_ns = 0;
	link_end_connection(link, EHOSTUNREACH);
	out_streams_fail(&link->out);
	return forget_local_address(link);
}

static bool is_wanted(struct link *link)
{
	if (link->dial_until_ns && link_due(link, link->dial_until_ns))
		link->dial_until_ns = 0;
	if (link->ping_until_ns && link_due(link, link->ping_until_ns)) {
		link->ping_until_ns = 0;
		if (!link->connection && !link->is_down)
			link_set_error(link, "no answer: it is down, filtered, or has another key");
	}
	bool wanted = link_has_streams(link) || link->dial_until_ns || link->ping_until_ns ||
		      link->dial_asked || link->ping_asked;

	if (wanted)
		link->idle_ns = 0;
	else if (!link->idle_ns)
		link->idle_ns = link->mesh->now_ns;
	return wanted;
}

static bool is_due_a_hello(struct link *link)
{
	const struct mesh_settings *settings = &link->mesh->settings;
	const struct session *session = link->session;
	uint64_t suspicion_ns =
		SUSPICION_NS + 3 * rtt_timeout_ns(recovery_rtt(&link->lead->recovery));

	if (session->wear >= settings->rekey_bytes ||
	    link_due(link, session->born_ns + settings->rekey_interval_ns))
		return true;
	return link->unanswered_ns && link_due(link, MAX(link->unanswered_ns + suspicion_ns,
							 link->keyed_ns + link_retry_ns(link)));
}

/* A link that nobody wants does not call by itself: it would wake a peer that has dropped it. */
static void run_keys(struct link *link, bool wanted)
{
	/* After rekeys that crossed, each end seals under what is the other's old session. */
	if (link->old_session && !link->old_session_in_use &&
	    link_due(link, link->keyed_ns + OLD_SESSION_NS)) {
		session_free(link->old_session);
		link->old_session = NULL;
	}
	if (!link->hello &&
	    (link->wants_keys || link->wants_connection || (wanted && is_due_a_hello(link))))
		hello_start(link);
}

/* A link that waits for an answer must have asked for one, also when its lead path has changed. */
static void run_keepalive(struct link *link)
{
	struct recovery *lead = &link->lead->recovery;
	uint64_t interval_ns = link_keepalive_ns(link), due_ns = link->heard_ns + interval_ns;

	if (recovery_is_waiting(lead) && link->unanswered_ns)
		return;
	/* On a coarse grid, so that one wake-up serves many links. */
	if (!link->unanswered_ns && link_due(link, due_ns - due_ns % (interval_ns / 2 + 1)))
		link->unanswered_ns = link->mesh->now_ns;
	if (link->unanswered_ns && !recovery_ping_due(lead, CHANNEL_PRIORITY)) {
		recovery_set_ping_due(lead, CHANNEL_PRIORITY, true);
		link_touch(link);
	}
}

static void run_connection(struct link *link, bool wanted)
{
	for (size_t i = 0; i < link->path_count; i++)
		path_run_timers(&link->paths[i]);
	run_keys(link, wanted);
	if (link_has_streams(link))
		run_keepalive(link);
	if (link->data_ns > link->shrunk_ns && link_due(link, link->data_ns + SHRINK_AFTER_NS)) {
		link->shrunk_ns = link->mesh->now_ns;
		for (size_t i = 0; i < link->path_count; i++)
			recovery_shrink(&link->paths[i].recovery, false);
	}
	if (link->session->wear >= WEAR_MAX) {
		link_end_connection(link, 0);
		link_touch(link);
	}
}

/* A link that nobody wants stays a while, to be used again or to show why it failed. */
static bool has_lingered(struct link *link, bool is_silent)
{
	/* Silence then only means that the peer has dropped it first. */
	if (link->connection ? is_silent
			     : link->mesh->counters.links > LINGERING_MAX && !link->was_pinged)
		return true;
	return link_due(link, link->idle_ns + link->mesh->settings.idle_timeout_ns);
}

/* Works out wake_ns. Returns false if @link was freed. */
static bool run_timers(struct link *link)
{
	uint64_t timeout_ns = link->mesh->settings.peer_timeout_ns;

	link->wake_ns = NEVER;

	bool wanted = is_wanted(link);
	bool is_silent = link->unanswered_ns && link_due(link, link->unanswered_ns + timeout_ns);

	if (!wanted && has_lingered(link, is_silent)) {
		link_free(link);
		return false;
	}
	if (is_silent)
		return fail(link, "no answer within net.peer_timeout");
	if (link->stranded_ns && link_due(link, link->stranded_ns + timeout_ns))
		return fail(link, "no path could carry data within net.peer_timeout: see "
				  "net.drivers and the MTU");
	if (link->connection) {
		run_connection(link, wanted);
	} else if (!wanted) {
		hello_cancel(link);
		link->unanswered_ns = 0;
	} else if (!link->hello) {
		hello_start(link);
		if (!link->unanswered_ns)
			link->unanswered_ns = link->mesh->now_ns;
		link_due(link, link->unanswered_ns + timeout_ns);
	}
	if (link->hello)
		hello_run_timer(link);
	return true;
}

void link_run(struct link *link)
{
	struct mesh *mesh = link->mesh;

	take_requests(link);
	if (link->timer_fired && !run_timers(link))
		return;
	link->timer_fired = false;
	out_streams_reap(&link->out);
	bool has_more = link->connection && link_send(link);

	/* Sending touches the link as it goes; only what is left over needs another turn. */
	link_untouch(link);
	if (has_more || out_streams_have_finished(&link->out) || link->dial_asked ||
	    link->ping_asked)
		link_touch(link);
	if (run_timers(link))
		timers_set(&mesh->timers, &link->timer, link->wake_ns);
}
