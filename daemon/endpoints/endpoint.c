#include "daemon/endpoints/endpoint.h"

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/config/config.h"
#include "daemon/endpoints/client_socket.h"
#include "daemon/endpoints/ports.h"
#include "daemon/memory/reclaim.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>

enum { EXITS_PER_TURN = 8, EVENTS_PER_TURN = 64 };
#define RINGING_NS USEC(500)

struct endpoint {
	struct endpoints *all;
	struct endpoint_record *record;
	struct user *user;
	void *context;
	struct client_channel channel;
	struct reclaimable reclaimable;
	struct segment_memory memory;
	int segment_fd, socket; /* no socket once it has exited */
	struct event socket_event;
	TAILQ_ENTRY(endpoint) in_all, in_hung_up;
};

struct endpoints {
	const struct runtime *runtime;
	struct endpoint_hooks *hooks;
	struct feed_hooks *feed_hooks;
	TAILQ_HEAD(, endpoint) list, hung_up;
	struct endpoint *cursor;
	struct event exits; /* of those that have hung up, a slice at a time */
	struct client_channels channels;
	uint64_t rung_ns;
	struct endpoint_counters counters;
};

const struct endpoint_record *endpoint_record(const struct endpoint *endpoint)
{
	return endpoint->record;
}

struct slot_ref endpoint_slot_ref(const struct endpoint *endpoint, uint32_t slot, uint32_t serial)
{
	return (struct slot_ref){ ledger_index(endpoint->all->runtime->ledger, endpoint->record),
				  slot, serial, endpoint->record->incarnation };
}

struct endpoint *endpoint_of_slot_ref(const struct restore *restore, const struct slot_ref *at)
{
	struct endpoint *endpoint = restore_object(restore, TABLE_ENDPOINTS, at->endpoint);

	return endpoint && endpoint->record->incarnation == at->incarnation ? endpoint : NULL;
}

struct segment *endpoint_segment(const struct endpoint *endpoint)
{
	return endpoint->memory.segment;
}

struct slot_pair *endpoint_slot(struct endpoint *endpoint, uint32_t index)
{
	return segment_slot(&endpoint->memory.map, index);
}

struct segment_memory *endpoint_memory(struct endpoint *endpoint)
{
	return &endpoint->memory;
}

struct client_channel *endpoint_channel(struct endpoint *endpoint)
{
	return &endpoint->channel;
}

struct user *endpoint_user(const struct endpoint *endpoint)
{
	return endpoint->user;
}

void *endpoint_context(const struct endpoint *endpoint)
{
	return endpoint->context;
}

bool endpoint_has_exited(const struct endpoint *endpoint)
{
	return load_relaxed(&endpoint->record->state) == ENDPOINT_EXITED;
}

bool endpoint_has_closed(const struct endpoint *endpoint)
{
	return load_acquire(&endpoint->memory.segment->closed);
}

bool endpoint_has_hung_up(const struct endpoint *endpoint)
{
	return endpoint_has_closed(endpoint) ||
	       poll(&(struct pollfd){ .fd = endpoint->socket, .events = POLLRDHUP }, 1, 0) > 0;
}

void endpoint_mark(struct endpoint *endpoint)
{
	reclaim_mark(&endpoint->reclaimable);
}

void endpoint_note_fault(struct endpoint *endpoint)
{
	endpoint->all->counters.client_faults++;
}

static int send_notice(const struct endpoint *endpoint, Control__Notice *notice, const int *fds,
		       size_t fd_count)
{
	notice->version = CONTROL_VERSION;
	return control_send(endpoint->socket, &notice->base, fds, fd_count);
}

int endpoint_notify(struct endpoint *endpoint, Control__Notice *notice, const int *fds,
		    size_t fd_count)
{
	int r = send_notice(endpoint, notice, fds, fd_count);

	if (!r)
		channel_post(&endpoint->channel, RING_NOTICE, 0);
	return r;
}

/* Returns the socket. */
static int release_socket(struct endpoint *endpoint)
{
	struct ports *ports = endpoint->all->runtime->ports;

	if (ports_holder(ports, endpoint->record->port) == endpoint)
		ports_set_holder(ports, endpoint->record->port, NULL);
	channel_hang_up(&endpoint->channel);
	event_del(&endpoint->socket_event);
	DELIST(&endpoint->all->hung_up, endpoint, in_hung_up);
	quota_charge(endpoint->user, RESOURCE_SOCKETS, -(endpoint->socket >= 0));
	return take_fd(&endpoint->socket);
}

static void forget(struct endpoint *endpoint)
{
	if (endpoint->context)
		endpoint->all->hooks->close(endpoint->context);
	job_queue_close_fd(endpoint->all->runtime->closer, release_socket(endpoint));
	channel_close(&endpoint->channel);
	reclaim_forget(&endpoint->reclaimable);
	segment_memory_close(&endpoint->memory, endpoint->segment_fd,
			     endpoint->all->runtime->closer);
	quota_charge(endpoint->user, RESOURCE_ENDPOINTS, -1);
	user_drop(endpoint->user);
	if (endpoint->all->cursor == endpoint)
		endpoint->all->cursor = TAILQ_NEXT(endpoint, in_all);
	DELIST(&endpoint->all->list, endpoint, in_all);
	free(endpoint);
}

void endpoint_exit(struct endpoint *endpoint)
{
	store_release(&endpoint->record->state, ENDPOINT_EXITED);
	ledger_drop_fd(endpoint->all->runtime->ledger, endpoint->record, CLIENT_PREFIX);
	client_socket_end(release_socket(endpoint), endpoint->all->runtime->closer);
	endpoint->all->hooks->exited(endpoint->context);
	endpoint->all->feed_hooks->exited(endpoint->all->feed_hooks, endpoint,
					  endpoint_has_closed(endpoint) ? 0 : ECONNRESET);
	segment_memory_lose_client(&endpoint->memory);
	/* It ends the incoming flows, and finds outgoing ones that have not reached the ring. */
	channel_request_scan(&endpoint->channel);
}

static void serve_pool(struct endpoint *endpoint)
{
	if (endpoint_has_exited(endpoint))
		return;
	send_pool_serve(&endpoint->memory.send);
	channel_note_progress(&endpoint->channel);
	endpoint_mark(endpoint);
}

/* Returns false if neither it nor any later one is in use. */
static bool look_at_feed_slot(struct endpoint *endpoint, uint32_t slot)
{
	struct feed_hooks *hooks = endpoint->all->feed_hooks;
	uint32_t count = load_acquire(&endpoint_segment(endpoint)->feed_slot_count);

	if (endpoint_has_exited(endpoint) || slot >= MIN(count, FEED_SLOTS))
		return false;
	hooks->slot_event(hooks, endpoint, slot);
	return true;
}

static bool look_at_slot(struct client_channel *channel, uint32_t slot)
{
	struct endpoint *endpoint = CONTAINER_OF(channel, struct endpoint, channel);
	const struct endpoint_hooks *hooks = endpoint->all->hooks;
	bool more =
		hooks->slot_event(endpoint->context, (struct ring_event){ RING_OUT_SLOT, slot });

	more |= hooks->slot_event(endpoint->context, (struct ring_event){ RING_IN_SLOT, slot });
	more |= look_at_feed_slot(endpoint, slot);
	if (!more)
		serve_pool(endpoint);
	return more;
}

static void wind_up(struct endpoint *endpoint)
{
	struct ledger *ledger = endpoint->all->runtime->ledger;
	bool is_done = endpoint->all->hooks->wind_up(endpoint->context);

	if (segment_memory_shed(&endpoint->memory, is_done)) {
		channel_request_scan(&endpoint->channel);
	} else if (is_done) {
		ledger_remove(ledger, endpoint->record);
		ledger_drop_fd(ledger, endpoint->record, SEGMENT_PREFIX);
		forget(endpoint);
	}
}

static void serve(struct client_channel *channel)
{
	struct endpoint *endpoint = CONTAINER_OF(channel, struct endpoint, channel);
	const struct endpoint_hooks *hooks = endpoint->all->hooks;
	struct ring_event event;

	if (endpoint->socket >= 0 && endpoint_has_closed(endpoint))
		endpoint_exit(endpoint);
	for (int i = 0; i < EVENTS_PER_TURN && channel_take(channel, &event); i++) {
		if (event.kind == RING_OUT_SLOT || event.kind == RING_IN_SLOT)
			hooks->slot_event(endpoint->context, event);
		else if (event.kind == RING_FEED_SLOT)
			look_at_feed_slot(endpoint, event.slot);
		else if (event.kind == RING_POOL)
			serve_pool(endpoint);
		else
			channel_request_scan(channel);
	}
	channel_scan(channel, look_at_slot);
	if (endpoint_has_exited(endpoint) && !channel_is_scanning(channel))
		wind_up(endpoint);
}

static void on_exits(evutil_socket_t unused, short what, void *argument)
{
	struct endpoints *all = argument;

	for (int i = 0; i < EXITS_PER_TURN && !TAILQ_EMPTY(&all->hung_up); i++)
		endpoint_exit(TAILQ_FIRST(&all->hung_up));
	if (!TAILQ_EMPTY(&all->hung_up))
		timer_start(&all->exits, 0);
}

/* One process may end with thousands of endpoints. */
static void exit_soon(struct endpoint *endpoint)
{
	struct endpoints *all = endpoint->all;

	event_del(&endpoint->socket_event);
	if (TAILQ_EMPTY(&all->hung_up))
		event_active(&all->exits, EV_TIMEOUT, 0);
	ENLIST(&all->hung_up, endpoint, in_hung_up);
}

static void on_socket(evutil_socket_t socket, short what, void *argument)
{
	struct endpoint *endpoint = argument;
	struct control_datagram datagram;
	/* There is seldom a second, and it would raise the event again. */
	int r = client_socket_receive(socket, &datagram);

	if (!r && !control_is_doorbell(&datagram))
		r = -EPROTO;
	if (r == -EPROTO || r == -EMSGSIZE) {
		endpoint_note_fault(endpoint);
		log_debug("port %u: a stray message on the control socket", endpoint->record->port);
	}
	endpoint->all->rung_ns = endpoint->all->runtime->now_ns;
	if (!r || r == -EAGAIN)
		channel_poll_for_a_while(&endpoint->channel);
	else
		exit_soon(endpoint);
}

static bool end_round(struct reclaimable *item, bool quiet)
{
	struct endpoint *endpoint = CONTAINER_OF(item, struct endpoint, reclaimable);

	segment_memory_end_round(&endpoint->memory, quiet);
	return endpoint->all->hooks->end_round(endpoint->context);
}

static bool trim(struct reclaimable *item)
{
	struct endpoint *endpoint = CONTAINER_OF(item, struct endpoint, reclaimable);

	channel_note_progress(&endpoint->channel);
	return segment_memory_trim(&endpoint->memory);
}

static void show_settings(const struct endpoint *endpoint)
{
	store_relaxed(&endpoint->memory.segment->fbox_threshold,
		      (uint32_t)endpoint->all->runtime->config->shm.fbox_threshold);
	/* A restored endpoint keeps the last daemon's meanwhile. With none, its next message to one
	 * of them would start a second flow, and overtake the first. */
	if (endpoint->all->runtime->addresses)
		node_addresses_publish(&endpoint->memory.segment->addresses,
				       endpoint->all->runtime->addresses);
}

struct endpoint *endpoint_open(struct endpoints *all, struct endpoint_record *record,
			       int segment_fd, int socket)
{
	static const struct reclaim_ops reclaim_ops = { end_round, trim };
	const struct runtime *runtime = all->runtime;
	struct endpoint *endpoint = malloc(sizeof(*endpoint));
	struct user *user = endpoint ? user_hold(runtime->quotas, record->uid) : NULL;

	if (!user) {
		free(endpoint);
		return NULL;
	}
	*endpoint = (struct endpoint){ .all = all,
				       .record = record,
				       .user = user,
				       .reclaimable = { runtime->reclaim, &reclaim_ops },
				       .segment_fd = -1,
				       .socket = -1 };
	quota_charge(user, RESOURCE_ENDPOINTS, 1);
	event_assign(&endpoint->socket_event, runtime->events, socket, EV_READ | EV_PERSIST,
		     on_socket, endpoint);
	if (segment_memory_open(&endpoint->memory, segment_fd, record, user, &endpoint->reclaimable,
				runtime->config) < 0 ||
	    (socket >= 0 && event_add(&endpoint->socket_event, NULL) < 0) ||
	    !(endpoint->context = all->hooks->open(all->hooks, endpoint))) {
		forget(endpoint);
		return NULL;
	}
	endpoint->segment_fd = segment_fd;
	endpoint->socket = socket;
	quota_charge(user, RESOURCE_SOCKETS, socket >= 0);
	channel_open(&endpoint->channel, &all->channels, endpoint->memory.segment, socket);
	show_settings(endpoint);
	ENLIST(&all->list, endpoint, in_all);
	if (socket >= 0 && !endpoint_has_exited(endpoint))
		ports_set_holder(runtime->ports, record->port, endpoint);
	return endpoint;
}

void endpoint_announce(struct endpoint *endpoint)
{
	Control__Notice notice = CONTROL__NOTICE__INIT;
	Control__Attached attached = CONTROL__ATTACHED__INIT;

	attached.port = endpoint->record->port;
	attached.incarnation = endpoint->record->incarnation;
	attached.uid = endpoint->record->uid;
	attached.arena_size = endpoint->record->arena_size;
	notice.body_case = CONTROL__NOTICE__BODY_ATTACHED;
	notice.attached = &attached;
	if (send_notice(endpoint, &notice, &endpoint->segment_fd, 1) < 0) {
		endpoint_exit(endpoint);
		return;
	}
	store_release(&endpoint->record->state, ENDPOINT_LIVE);
	endpoint->all->hooks->bound(endpoint->context);
}

static int restore_endpoint(void *context, struct restore *restore, void *record, void **object)
{
	struct endpoints *all = context;
	int *segment = restore_fd(restore, record, SEGMENT_PREFIX);
	int *socket = restore_fd(restore, record, CLIENT_PREFIX);

	if (*segment < 0)
		return -ENOENT;
	*object = endpoint_open(all, record, *segment, *socket);
	if (!*object)
		return -ENOMEM;
	*segment = *socket = -1;
	all->counters.endpoints_restored++;
	return 0;
}

int endpoints_restore(struct endpoints *all, struct restore *restore)
{
	return restore_table(restore, TABLE_ENDPOINTS, restore_endpoint, all);
}

static void resume(struct endpoint *endpoint)
{
	if (endpoint->socket < 0 || endpoint_has_exited(endpoint) ||
	    endpoint_has_hung_up(endpoint)) {
		endpoint_exit(endpoint);
		return;
	}
	channel_request_scan(&endpoint->channel);
	channel_post(&endpoint->channel, RING_EVERYTHING, 0);
	endpoint_mark(endpoint);
	if (load_relaxed(&endpoint->record->state) == ENDPOINT_ATTACHING)
		endpoint_announce(endpoint);
	else
		endpoint->all->hooks->bound(endpoint->context);
}

void endpoints_resume(struct endpoints *all)
{
	struct endpoint *endpoint;

	TAILQ_FOREACH(endpoint, &all->list, in_all)
		resume(endpoint);
	if (all->counters.endpoints_restored)
		log_info("took over %" PRIu64 " endpoints", all->counters.endpoints_restored);
}

struct endpoints *endpoints_new(const struct runtime *runtime, struct endpoint_hooks *hooks)
{
	struct endpoints *all = malloc(sizeof(*all));

	if (!all)
		return NULL;
	*all = (struct endpoints){ .runtime = runtime, .hooks = hooks };
	TAILQ_INIT(&all->list);
	TAILQ_INIT(&all->hung_up);
	evtimer_assign(&all->exits, runtime->events, on_exits, all);
	channels_init(&all->channels, &all->counters);
	return all;
}

void endpoints_set_feed_hooks(struct endpoints *all, struct feed_hooks *hooks)
{
	all->feed_hooks = hooks;
}

void endpoints_free(struct endpoints *all)
{
	if (!all)
		return;
	event_del(&all->exits);
	for (struct endpoint *at = TAILQ_FIRST(&all->list), *next; at; at = next) {
		next = TAILQ_NEXT(at, in_all);
		forget(at);
	}
	free(all);
}

void endpoints_show_settings(struct endpoints *all)
{
	struct endpoint *endpoint;

	TAILQ_FOREACH(endpoint, &all->list, in_all)
		show_settings(endpoint);
}

void endpoints_reconfigure(struct endpoints *all)
{
	struct endpoint *endpoint;

	endpoints_show_settings(all);
	TAILQ_FOREACH(endpoint, &all->list, in_all)
		serve_pool(endpoint);
}

bool endpoints_poll(struct endpoints *all)
{
	return channels_poll(&all->channels, serve);
}

bool endpoints_are_ringing(const struct endpoints *all)
{
	return all->runtime->now_ns - all->rung_ns < RINGING_NS;
}

struct client_channels *endpoints_channels(struct endpoints *all)
{
	return &all->channels;
}

struct endpoint_counters *endpoints_counters(struct endpoints *all)
{
	return &all->counters;
}

struct endpoint **endpoints_cursor(struct endpoints *all)
{
	return &all->cursor;
}

struct endpoint *endpoints_next(const struct endpoints *all, const struct endpoint *endpoint)
{
	return endpoint ? TAILQ_NEXT(endpoint, in_all) : TAILQ_FIRST(&all->list);
}
