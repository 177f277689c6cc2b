#include "daemon/clients/client.h"

#include "daemon/base/log.h"
#include "daemon/clients/inbound.h"
#include "daemon/clients/offer.h"
#include "daemon/clients/outbound.h"
#include "daemon/clients/polling.h"
#include "daemon/clients/reclaim.h"
#include "daemon/state/store.h"
#include "shm/wait_policy.h"

#include <poll.h>

enum { EPHEMERAL_FIRST = 32768, DATAGRAMS_PER_TURN = 16 };
/* A client could lay out its fragments to make marking them take minutes. */
#define MARK_TIME_NS MSEC(10)

struct stored_name stored_name(const char *prefix, uint32_t index)
{
	struct stored_name name;

	snprintf(name.text, sizeof(name.text), "%s%u", prefix, index);
	return name;
}

static struct stored_name name_of(const struct client *client, const char *prefix)
{
	return stored_name(prefix,
			   ledger_index(&client->clients->ledger, TABLE_CLIENTS, client->record));
}

static uint64_t segment_size(const struct client_record *record)
{
	return SEGMENT_HEAD_BYTES + 2 * record->arena_size;
}

static void release_socket(struct client *client)
{
	struct port *port = &client->clients->ports[client->record->port];

	if (port->holder == client)
		port->holder = NULL;
	event_free_if_any(&client->socket_event);
	close_if_valid(&client->socket);
	client->socket = -1;
}

void client_forget(struct client *client)
{
	struct clients *clients = client->clients;

	release_socket(client);
	DELIST(&clients->all, client, in_all);
	DELIST(&clients->awake, client, in_awake);
	DELIST(&clients->to_wake, client, in_to_wake);
	DELIST(&clients->reclaimable, client, in_reclaimable);
	DELIST(&clients->trimming, client, in_trimming);
	inbox_close(&client->inbox);
	if (client->lease.allotment.granted)
		allotment_end(&client->lease.allotment);
	mapping_close(&client->mapping);
	close_if_valid(&client->segment_fd);
	client->user->endpoints--;
	user_drop(&clients->users, client->user);
	free(client->out_slots.entries);
	free(client->in_slots.entries);
	free(client);
}

static void client_free(struct client *client)
{
	struct clients *clients = client->clients;

	ledger_remove(&clients->ledger, TABLE_CLIENTS, client->record);
	store_drop(clients->store, name_of(client, SEGMENT_PREFIX).text);
	client_forget(client);
}

void client_collect(struct client *client)
{
	if (client_has_exited(client) && !client->scans_due && TAILQ_EMPTY(&client->outbounds))
		client_free(client);
}

static void client_exit(struct client *client)
{
	struct inbound *inbound;

	store_release(&client->record->state, CLIENT_EXITED);
	store_drop(client->clients->store, name_of(client, CLIENT_PREFIX).text);
	release_socket(client);
	client->lease.grant = NULL;
	while ((inbound = TAILQ_FIRST(&client->inbounds)))
		inbound_lose_reader(inbound,
				    load_acquire(&client->segment->closed) ? 0 : ECONNRESET);
	/* Only what it was granted for sending may stay, whatever else it has touched. */
	uint64_t granted = client->record->send_granted;
	allotment_punch(&client->lease.allotment,
			(struct extent){ granted, 2 * client->record->arena_size - granted });
	inbox_close(&client->inbox);
	client->lease.allotment.floor = 0;
	/* Its last flows may not have reached the ring. It is freed when that look is done. */
	client_look_at_everything(client);
}

static void on_socket(evutil_socket_t socket, short what, void *argument)
{
	struct client *client = argument;
	struct control_datagram datagram;
	int r = 0;

	for (int i = 0; i < DATAGRAMS_PER_TURN && !r; i++) {
		r = control_receive(socket, &datagram, false);
		if (!r && !control_is_doorbell(&datagram))
			r = -EPROTO;
	}
	if (r == -EPROTO || r == -EMSGSIZE) {
		client->clients->counters.client_faults++;
		log_debug("port %u: a stray message on the control socket", client->record->port);
	}
	client->clients->rung_ns = client->clients->now_ns;
	if (!r || r == -EAGAIN)
		client_poll_for_a_while(client);
	else
		client_exit(client);
}

void client_notice_close(struct client *client)
{
	if (client && client->socket >= 0 && load_acquire(&client->segment->closed))
		client_exit(client);
}

struct client *port_holder(struct clients *clients, uint16_t port)
{
	struct client *holder = clients->ports[port].holder;

	if (holder && poll(&(struct pollfd){ .fd = holder->socket, .events = POLLRDHUP }, 1, 0) > 0)
		client_exit(holder);
	return clients->ports[port].holder;
}

static bool mark_live(struct lease *lease, struct pool *live)
{
	const struct client *client = CONTAINER_OF(lease, struct client, lease);
	uint64_t deadline_ns = clock_now_ns() + MARK_TIME_NS;

	for (uint32_t i = 0; i < SEGMENT_SLOTS; i++) {
		const struct out_slot *slot = &client->segment->slots[i].out;

		if (!load_acquire(&slot->use.serial))
			break;
		if (slot_in_use(&slot->use) &&
		    (clock_now_ns() > deadline_ns ||
		     !queue_mark_live(&slot->queue, client->record->arena_size, live)))
			return false;
	}
	return true;
}

static int open_memory(struct client *client)
{
	struct client_record *record = client->record;
	const struct config *config = client->clients->config;
	uint64_t head = SEGMENT_HEAD_BYTES, size = segment_size(record);

	if (mapping_open(&client->mapping, client->segment_fd, size, size) < 0)
		return -ENOMEM;
	client->segment = client->mapping.base;
	store_relaxed(&client->segment->fbox_threshold, (uint32_t)config->shm.fbox_threshold);
	client->lease = (struct lease){
		.allotment = { .fd = client->segment_fd,
			       .file_offset = head,
			       .whole.size = record->arena_size,
			       .granted = &record->send_granted,
			       .account = &client->user->send_bytes,
			       .floor = MIN(record->send_granted,
					    round_up_to(config->shm.pool_initial, BLOCK_BYTES)) },
		.grant = &client->segment->grant,
		.mark_live = mark_live,
	};
	lease_start(&client->lease, config);

	struct arena arena = mapping_arena(&client->mapping, head, record->arena_size, 1);
	struct allotment place = { .fd = client->segment_fd,
				   .file_offset = head + record->arena_size,
				   .account = &client->user->receive_bytes };
	arena.reached = arena.size;
	return inbox_open(&client->inbox, arena, place, record, &client->clients->config);
}

static int watch_socket(struct client *client, int socket)
{
	if (socket < 0)
		return 0;
	client->socket_event =
		event_new(client->clients->events, socket, EV_READ | EV_PERSIST, on_socket, client);
	return client->socket_event && !event_add(client->socket_event, NULL) ? 0 : -ENOMEM;
}

struct client *client_adopt(struct clients *clients, struct client_record *record, int segment_fd,
			    int socket)
{
	struct client *client = malloc(sizeof(*client));
	struct user *user = client ? user_hold(&clients->users, record->uid) : NULL;

	if (!user) {
		free(client);
		return NULL;
	}
	*client = (struct client){ .clients = clients,
				   .record = record,
				   .user = user,
				   .segment_fd = segment_fd,
				   .socket = -1,
				   .told = WAKEUP_UNSEEN };
	user->endpoints++;
	TAILQ_INIT(&client->outbounds);
	TAILQ_INIT(&client->inbounds);
	TAILQ_INIT(&client->starved);
	if (open_memory(client) < 0 || watch_socket(client, socket) < 0) {
		client->segment_fd = -1;
		client_forget(client);
		return NULL;
	}
	client->socket = socket;
	ENLIST(&clients->all, client, in_all);
	if (socket >= 0 && !client_has_exited(client))
		clients->ports[record->port].holder = client;
	return client;
}

static int send_notice(const struct client *client, Control__Notice *notice, const int *fds,
		       size_t fd_count)
{
	notice->version = CONTROL_VERSION;
	return control_send(client->socket, &notice->base, fds, fd_count);
}

int client_notify(struct client *client, Control__Notice *notice, const int *fds, size_t fd_count)
{
	int r = send_notice(client, notice, fds, fd_count);

	if (!r)
		client_post(client, RING_NOTICE, 0);
	return r;
}

static void say_attached(struct client *client)
{
	Control__Notice notice = CONTROL__NOTICE__INIT;
	Control__Attached attached = CONTROL__ATTACHED__INIT;

	attached.port = client->record->port;
	attached.incarnation = client->record->incarnation;
	attached.arena_size = client->record->arena_size;
	notice.body_case = CONTROL__NOTICE__BODY_ATTACHED;
	notice.attached = &attached;
	if (send_notice(client, &notice, &client->segment_fd, 1) < 0) {
		client_exit(client);
		return;
	}
	store_release(&client->record->state, CLIENT_LIVE);
	offers_admit(client);
}

void client_resume(struct client *client)
{
	if (client->socket < 0 || client_has_exited(client)) {
		client_exit(client);
		return;
	}
	if (port_holder(client->clients, client->record->port) != client)
		return;
	client->in_slot_count =
		MAX(client->in_slot_count,
		    MIN(load_relaxed(&client->segment->in_slot_count), SEGMENT_SLOTS));
	store_release(&client->segment->in_slot_count, client->in_slot_count);
	client_look_at_everything(client);
	client_post(client, RING_EVERYTHING, 0);
	client_mark_reclaimable(client);
	if (load_relaxed(&client->record->state) == CLIENT_ATTACHING)
		say_attached(client);
}

static bool port_is_unclaimed(const struct clients *clients, uid_t uid, uint32_t port)
{
	return !clients->ports[port].holder && !clients->ports[port].waiting &&
	       config_allows_port(clients->config, uid, (uint16_t)port);
}

/* From a random start, so that a port is unlikely to pass straight to a stranger. */
static int choose_port(struct clients *clients, uid_t uid, uint32_t wanted)
{
	if (wanted > UINT16_MAX)
		return -EINVAL;
	if (wanted && !config_allows_port(clients->config, uid, (uint16_t)wanted))
		return -EPERM;
	if (wanted)
		return port_holder(clients, (uint16_t)wanted) ? -EADDRINUSE : (int)wanted;

	uint32_t start = arc4random();
	for (uint32_t i = 0; i < EPHEMERAL_FIRST; i++)
		if (port_is_unclaimed(clients, uid,
				      EPHEMERAL_FIRST + (start + i) % EPHEMERAL_FIRST))
			return (int)(EPHEMERAL_FIRST + (start + i) % EPHEMERAL_FIRST);
	for (uint32_t port = EPHEMERAL_FIRST - 1; port >= FIRST_PUBLIC_PORT; port--)
		if (port_is_unclaimed(clients, uid, port))
			return (int)port;
	return -EADDRINUSE;
}

/* The client is already counted. */
static int check_quotas(const struct client *client)
{
	const struct config *config = client->clients->config;

	if (client->user->endpoints > config->quota.endpoints)
		return -EUSERS;
	return client->user->send_bytes > config->quota.memory ? -EDQUOT : 0;
}

static int park(struct client *client)
{
	struct store *store = client->clients->store;
	int r = store_put(store, name_of(client, SEGMENT_PREFIX).text, client->segment_fd);

	return r < 0 ? r : store_put(store, name_of(client, CLIENT_PREFIX).text, client->socket);
}

static struct client_record *new_record(struct clients *clients, const struct ucred *peer,
					const Control__Attach *request, uint16_t port)
{
	struct client_record *record = ledger_add(&clients->ledger, TABLE_CLIENTS);

	if (!record)
		return NULL;
	record->uid = peer->uid;
	record->pid = peer->pid;
	record->port = port;
	record->incarnation = random_id();
	record->connect_timeout_ms = request->connect_timeout_ms;
	record->message_max = MIN(request->message_max, MESSAGE_MAX);
	record->arena_size = round_up_to(clients->config->shm.pool_max, PAGE_BYTES_MAX);
	record->send_granted = round_up_to(clients->config->shm.pool_initial, BLOCK_BYTES);
	return record;
}

int client_attach(struct clients *clients, int socket, const struct ucred *peer,
		  const Control__Attach *request)
{
	int port = choose_port(clients, peer->uid, request->port);
	if (port < 0)
		return port;

	struct client_record *record = new_record(clients, peer, request, (uint16_t)port);
	if (!record)
		return -ENOMEM;

	int fd = shared_file_create("xport-segment", segment_size(record));
	struct client *client = fd < 0 ? NULL : client_adopt(clients, record, fd, socket);
	if (!client) {
		close_if_valid(&fd);
		ledger_remove(&clients->ledger, TABLE_CLIENTS, record);
		return fd == -EMFILE || fd == -ENFILE ? -ENFILE : -ENOMEM;
	}

	int r = check_quotas(client);
	if (!r && park(client) < 0)
		r = -ENFILE;
	if (r < 0) {
		client->socket = -1;
		client_free(client);
		return r;
	}
	store_release(&record->state, CLIENT_ATTACHING);
	clients->counters.attaches++;
	say_attached(client);
	return 0;
}
