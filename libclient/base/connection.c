#include "libclient/base/connection.h"

#include "libclient/base/addr.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RETRY_MIN_NS = 2000000, RETRY_MAX_NS = 200000000 };
/* How long xport_open() waits for a daemon that left only its socket file, and for an answer. */
enum { STALE_SOCKET_MS = 1000, ANSWER_MIN_MS = 10000 };
/* A caller waits for the first attachment, so it is retried this many times as often. */
enum { OPEN_HASTE = 8 };
/* A busy flow should make no system call, so it looks at its connection far more rarely. */
#define CHECK_WHEN_IDLE_NS UINT64_C(10000000)
#define CHECK_WHEN_BUSY_NS UINT64_C(5000000000)

static pthread_mutex_t forks_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, connection) connections;

static void hold_forks(void)
{
	pthread_mutex_lock(&forks_mutex);
}

static void allow_forks(void)
{
	pthread_mutex_unlock(&forks_mutex);
}

/* Death is a closed socket, so a child must not keep its parent's open. */
static void close_in_child(void)
{
	struct connection *connection;

	LIST_FOREACH(connection, &connections, in_process)
		close_if_open(&connection->doorbell.socket);
	allow_forks();
}

__attribute__((constructor)) static void handle_forks(void)
{
	pthread_atfork(hold_forks, allow_forks, close_in_child);
}

static void on_doorbell(struct doorbell *doorbell)
{
	connection_read(CONTAINER_OF(doorbell, struct connection, doorbell));
}

void connection_init(struct connection *connection, uint16_t port,
		     const struct xport_options *options, const struct access_list *allowed,
		     struct waiter *waiter, const struct connection_hooks *hooks)
{
	*connection = (struct connection){ .self.port = port,
					   .options = options,
					   .allowed = allowed,
					   .hooks = hooks,
					   .waiter = waiter,
					   .doorbell = { .socket = -1, .read = on_doorbell },
					   .any_port = !port };
	connection->checked_ns = connection->heard_ns = clock_now_ns();
	hold_forks();
	LIST_INSERT_HEAD(&connections, connection, in_process);
	allow_forks();
}

void connection_destroy(struct connection *connection)
{
	hold_forks();
	close_if_open(&connection->doorbell.socket);
	LIST_REMOVE(connection, in_process);
	allow_forks();
}

static bool is_connected(const struct connection *connection)
{
	return connection->doorbell.socket >= 0;
}

static int attach(struct connection *connection, const Control__Attached *attached, int fd)
{
	if (fd < 0)
		return -EMFILE;
	connection->attachment = attachment_open(fd, attached->arena_size,
						 connection->doorbell.socket, connection->losses);
	if (!connection->attachment)
		return -ENOMEM;
	connection->addresses_sequence = 0;
	connection->self.port = (uint16_t)attached->port;
	connection->self.incarnation = attached->incarnation;
	addr_set_user_tag(&connection->self, user_tag(attached->uid));
	connection->retry_delay_ns = 0;
	connection->doorbell.is_urgent = false;
	return 0;
}

static void hang_up(struct connection *connection)
{
	if (!is_connected(connection))
		return;
	waiter_remove_doorbell(connection->waiter, &connection->doorbell);
	/* A child on its way to exec may still hold a copy. */
	shutdown(connection->doorbell.socket, SHUT_RDWR);
	hold_forks();
	close_if_open(&connection->doorbell.socket);
	allow_forks();
}

static void drop_attachment(struct connection *connection)
{
	attachment_drop(connection->attachment);
	connection->attachment = NULL;
}

static void fail(struct connection *connection, int error)
{
	hang_up(connection);
	connection->error = error;
	connection->retry_ns = clock_now_ns() + connection->retry_delay_ns;
	connection->retry_delay_ns =
		MIN(MAX(2 * connection->retry_delay_ns, RETRY_MIN_NS), RETRY_MAX_NS);
	if (error == -EADDRINUSE && connection->any_port)
		connection->self.port = 0;
	if (!connection->attachment)
		return;
	connection_addresses(connection); /* the last look at this segment's */
	attachment_lose(connection->attachment);
	connection->hooks->lose(connection);
	drop_attachment(connection);
	connection->losses++;
}

static int ask_to_attach(struct connection *connection)
{
	const struct xport_options *options = connection->options;
	Control__Request request = CONTROL__REQUEST__INIT;
	Control__Attach body = CONTROL__ATTACH__INIT;

	hold_forks();
	int socket = control_connect(options->socket_path);
	connection->doorbell.socket = MAX(socket, -1);
	allow_forks();
	if (socket < 0)
		return socket;

	body.port = connection->self.port;
	body.connect_timeout_ms = options->connect_timeout_ms;
	body.message_max = (uint32_t)options->message_max;
	body.allowed_users = (uint32_t *)connection->allowed->ids;
	body.n_allowed_users = connection->allowed->user_count;
	body.allowed_groups = body.allowed_users + body.n_allowed_users;
	body.n_allowed_groups = connection->allowed->count - body.n_allowed_users;
	request.version = CONTROL_VERSION;
	request.body_case = CONTROL__REQUEST__BODY_ATTACH;
	request.attach = &body;
	/* If this fails, a refusal or the end of the connection is there to read. */
	control_send(socket, &request.base, NULL, 0);
	connection->doorbell.is_urgent = true;
	return waiter_add_doorbell(connection->waiter, &connection->doorbell);
}

uint64_t connection_retry(struct connection *connection, uint64_t now_ns)
{
	if (!is_connected(connection) && now_ns >= connection->retry_ns) {
		int r = ask_to_attach(connection);
		if (r < 0)
			fail(connection, r);
	}
	return is_connected(connection) ? UINT64_MAX : connection->retry_ns;
}

static int take_notice(struct connection *connection)
{
	struct control_datagram datagram;
	Control__Notice *notice;
	int r = control_take_notice(connection->doorbell.socket, &datagram, &notice);

	if (r < 0)
		return r;

	/* A restarted daemon says Attached again if it cannot tell that the last one did. */
	bool says_attached = notice->body_case == CONTROL__NOTICE__BODY_ATTACHED;
	if (says_attached && !connection->attachment)
		r = attach(connection, notice->attached, datagram.fds[0]);
	else if (!says_attached && connection->attachment)
		connection->hooks->take_notice(connection, notice, &datagram);
	control_close_fds(&datagram);
	control__notice__free_unpacked(notice, NULL);
	return r;
}

void connection_read(struct connection *connection)
{
	int r = 0;

	if (!is_connected(connection))
		return;
	while (!r)
		r = take_notice(connection);
	if (r != -EAGAIN)
		fail(connection, r);
	/* We may have drained a doorbell that another thread was waiting for. */
	waiter_wake_all(connection->waiter);
}

void connection_check(struct connection *connection, uint64_t now_ns)
{
	bool busy = connection->attachment && connection->was_busy;

	if (now_ns - connection->checked_ns < CHECK_WHEN_IDLE_NS)
		return;
	connection->was_busy = false;
	connection->checked_ns = now_ns;
	if (busy && now_ns - connection->heard_ns < CHECK_WHEN_BUSY_NS)
		return;
	connection->heard_ns = now_ns;
	waiter_hear(connection->waiter);
	connection_retry(connection, now_ns);
}

static bool may_be_restarting(const struct connection *connection, uint64_t waited_ms)
{
	if (connection->error == -ENOENT)
		return waited_ms < (uint64_t)MIN(connection->options->connect_timeout_ms,
						 STALE_SOCKET_MS) &&
		       !access(connection->options->socket_path, F_OK);
	return connection->error == -ECONNRESET || connection->error == -EAGAIN;
}

int connection_answer_timeout_ms(const struct connection *connection)
{
	return MAX(connection->options->connect_timeout_ms, ANSWER_MIN_MS);
}

int connection_attach(struct connection *connection)
{
	uint64_t limit_ms = connection_answer_timeout_ms(connection);
	uint64_t start_ns = clock_now_ns();

	while (!connection->attachment) {
		uint64_t waited_ms = (clock_now_ns() - start_ns) / 1000000;
		if (waited_ms >= limit_ms)
			return -ETIMEDOUT;
		connection_retry(connection, UINT64_MAX);
		if (is_connected(connection) &&
		    control_await(connection->doorbell.socket, (int)(limit_ms - waited_ms)) < 0)
			return -ETIMEDOUT;
		connection_read(connection);
		if (is_connected(connection))
			continue;
		if (!may_be_restarting(connection, waited_ms))
			return connection->error;
		usleep((useconds_t)(connection->retry_delay_ns / 1000 / OPEN_HASTE));
	}
	return 0;
}

void connection_detach(struct connection *connection)
{
	if (connection->attachment) {
		store_release(&connection->attachment->segment->closed, 1);
		drop_attachment(connection);
	}
	hang_up(connection);
}

const struct node_addresses *connection_addresses(struct connection *connection)
{
	if (connection->attachment)
		node_addresses_refresh(&connection->addresses, &connection->addresses_sequence,
				       &connection->attachment->segment->addresses);
	return &connection->addresses;
}

struct xport_addr connection_localize(struct connection *connection, const struct xport_addr *addr)
{
	struct xport_addr localized = *addr;

	if (node_addresses_include(connection_addresses(connection), addr->node))
		memset(localized.node, 0, sizeof(localized.node));
	return localized;
}
