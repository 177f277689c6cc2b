#include "libclient/attach.h"

#include "libclient/inflow.h"
#include "libclient/outflow.h"
#include "libclient/wait.h"
#include "proto/control.h"
#include "shm/wakeup.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RETRY_MIN_NS = 2000000, RETRY_MAX_NS = 200000000 };
/* How long xport_open() waits for a daemon that left only its socket file, and for an answer. */
enum { STALE_SOCKET_MS = 1000, ANSWER_MIN_MS = 10000 };
/* A caller waits for the first attachment, so it is retried this much more often than later ones.
 */
enum { OPEN_HASTE = 8 };

struct attachment *attachment_hold(struct attachment *attachment)
{
	attachment->references++;
	return attachment;
}

void attachment_drop(struct attachment *attachment)
{
	if (--attachment->references)
		return;
	allocator_destroy(&attachment->allocator);
	arena_destroy(&attachment->inbound);
	mapping_close(&attachment->mapping);
	free(attachment->outflows.entries);
	free(attachment->inflows.entries);
	free(attachment->spare_slots);
	free(attachment);
}

static int attachment_map(struct attachment *attachment, int fd, uint64_t arena_size)
{
	uint64_t head = SEGMENT_HEAD_BYTES;
	struct mapping *mapping = &attachment->mapping;

	if (mapping_open(mapping, fd, head + 2 * arena_size, head) < 0)
		return -ENOMEM;
	attachment->segment = mapping->base;
	attachment->inbound = mapping_arena(mapping, head, arena_size, 1);
	return allocator_init(&attachment->allocator, mapping_arena(mapping, head, arena_size, 0),
			      &attachment->segment->grant);
}

static int attach(struct xport *ep, const Control__Attached *attached, int fd)
{
	if (fd < 0)
		return -EMFILE;

	struct attachment *attachment = malloc(sizeof(*attachment));
	if (!attachment)
		return -ENOMEM;
	*attachment = (struct attachment){ .told = WAKEUP_UNSEEN,
					   .number = ep->connection.losses,
					   .references = 1 };
	if (attachment_map(attachment, fd, attached->arena_size) < 0) {
		attachment_drop(attachment);
		return -ENOMEM;
	}
	ep->attachment = attachment;
	ep->self.port = (uint16_t)attached->port;
	ep->self.incarnation = attached->incarnation;
	ep->connection.retry_delay_ns = 0;
	waiting_stir(ep);
	return 0;
}

static void hang_up(struct xport *ep)
{
	int socket = ep->connection.socket;

	if (socket < 0)
		return;
	waiting_remove_fd(ep, socket);
	/* A child on its way to exec may still hold a copy. */
	shutdown(socket, SHUT_RDWR);
	endpoints_hold_forks();
	close(socket);
	ep->connection.socket = -1;
	endpoints_allow_forks();
}

static void detach(struct xport *ep)
{
	attachment_drop(ep->attachment);
	ep->attachment = NULL;
}

static void connection_fail(struct xport *ep, int error)
{
	struct connection *connection = &ep->connection;

	hang_up(ep);
	connection->error = error;
	connection->retry_ns = clock_now_ns() + connection->retry_delay_ns;
	connection->retry_delay_ns =
		MIN(MAX(2 * connection->retry_delay_ns, RETRY_MIN_NS), RETRY_MAX_NS);
	if (error == -EADDRINUSE && connection->any_port)
		ep->self.port = 0;
	if (!ep->attachment)
		return;
	/* The ring may have lost its last news with the daemon. */
	inflows_take_all_events(ep);
	ep->attachment->lost = true;
	outflows_lose(ep);
	detach(ep);
	connection->losses++;
	waiting_stir(ep);
}

static int ask_to_attach(struct xport *ep)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	Control__Attach body = CONTROL__ATTACH__INIT;

	endpoints_hold_forks();
	int socket = control_connect(ep->options.socket_path);
	ep->connection.socket = MAX(socket, -1);
	endpoints_allow_forks();
	if (socket < 0)
		return socket;

	body.port = ep->self.port;
	body.connect_timeout_ms = ep->options.connect_timeout_ms;
	body.message_max = (uint32_t)ep->options.message_max;
	request.version = CONTROL_VERSION;
	request.body_case = CONTROL__REQUEST__BODY_ATTACH;
	request.attach = &body;
	/* If this fails, a refusal or the end of the connection is there to read. */
	control_send(socket, &request.base, NULL, 0);
	return waiting_add_fd(ep, socket, WAKE_SOCKET);
}

uint64_t connection_retry(struct xport *ep, uint64_t now_ns)
{
	if (ep->connection.socket < 0 && now_ns >= ep->connection.retry_ns) {
		int r = ask_to_attach(ep);
		if (r < 0)
			connection_fail(ep, r);
	}
	return ep->connection.socket < 0 ? ep->connection.retry_ns : UINT64_MAX;
}

static int take_notice(struct xport *ep)
{
	struct control_datagram datagram;
	Control__Notice *notice;
	int r = control_take_notice(ep->connection.socket, &datagram, &notice);

	if (r < 0)
		return r;
	/* A restarted daemon says Attached again if it cannot tell that the last one did. */
	if (notice->body_case == CONTROL__NOTICE__BODY_ATTACHED && !ep->attachment)
		r = attach(ep, notice->attached, datagram.fds[0]);
	else if (notice->body_case == CONTROL__NOTICE__BODY_BOX_OFFER && ep->attachment)
		(notice->box_offer->for_sending ? outflow_take_box : inflow_take_box)(
			ep, notice->box_offer, &datagram);
	control_close_fds(&datagram);
	control__notice__free_unpacked(notice, NULL);
	return r;
}

void connection_read(struct xport *ep)
{
	int r = 0;

	if (ep->connection.socket < 0)
		return;
	while (!r)
		r = take_notice(ep);
	if (r != -EAGAIN)
		connection_fail(ep, r);
	/* A doorbell that another waiter counted on may have been among what was read. */
	waiting_stir(ep);
}

static bool may_be_restarting(const struct xport *ep, uint64_t waited_ms)
{
	int error = ep->connection.error;

	if (error == -ENOENT)
		return waited_ms < STALE_SOCKET_MS && !access(ep->options.socket_path, F_OK);
	return error == -ECONNRESET || error == -EAGAIN;
}

int connection_open(struct xport *ep)
{
	uint64_t limit_ms = MAX(ep->options.connect_timeout_ms, ANSWER_MIN_MS);
	uint64_t start_ns = clock_now_ns();

	while (!ep->attachment) {
		uint64_t now_ns = clock_now_ns(), waited_ms = (now_ns - start_ns) / 1000000;
		if (waited_ms >= limit_ms)
			return -ETIMEDOUT;
		connection_retry(ep, UINT64_MAX);
		if (ep->connection.socket >= 0) {
			if (control_await(ep->connection.socket, (int)(limit_ms - waited_ms)) < 0)
				return -ETIMEDOUT;
			connection_read(ep);
		}
		if (ep->connection.socket >= 0)
			continue;
		if (!may_be_restarting(ep, waited_ms))
			return ep->connection.error;
		usleep((useconds_t)(ep->connection.retry_delay_ns / 1000 / OPEN_HASTE));
	}
	return 0;
}

void connection_close(struct xport *ep)
{
	if (ep->attachment) {
		store_release(&ep->attachment->segment->closed, 1);
		detach(ep);
	}
	hang_up(ep);
}

void daemon_tell(struct xport *ep, enum ring_event_kind kind, uint32_t slot)
{
	struct attachment *attachment = ep->attachment;
	struct event_ring *ring = &attachment->segment->to_daemon;

	store_if_changed(&attachment->segment->client_cpu, current_cpu());
	event_ring_post(ring, kind, slot);
	if (wakeup_needed(&ring->need_wakeup, &attachment->told))
		doorbell_ring(ep->connection.socket);
}
