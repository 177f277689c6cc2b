#include "daemon/endpoints/connection.h"

#include "daemon/base/log.h"
#include "daemon/endpoints/attach.h"
#include "daemon/endpoints/client_socket.h"
#include "daemon/endpoints/request_queue.h"

#include <errno.h>

enum { ATTACH_TRIES = 3, ANSWERS_MAX = 16 };
#define ATTACH_PAUSE_NS MSEC(1)
#define IDLE_TIMEOUT_NS SEC(30)
#define ANSWER_BYTES_MAX MIB(4)

struct connection {
	struct connections *all;
	int socket;
	struct ucred peer;
	struct user *user;
	struct event event; /* not pending while it is in a queue */
	Control__Request *message;
	struct request request;
	unsigned attach_tries;
	bool has_waited;
	int answer_fd;
	uint64_t answer_bytes;
	TAILQ_ENTRY(connection) in_all, in_answered;
};

struct connections {
	const struct runtime *runtime;
	struct endpoints *endpoints;
	struct query_handler *handler;
	struct request_queue attaches, queries;
	TAILQ_HEAD(, connection) list, answered;
	uint64_t answer_count, answer_bytes;
};

/* The client could keep the file for ever, and its pages count against the daemon's limit. */
static void take_answer_back(struct connection *connection)
{
	struct connections *all = connection->all;

	if (ftruncate(connection->answer_fd, 0) < 0)
		log_debug("cannot empty a report: %m");
	close(connection->answer_fd);
	DELIST(&all->answered, connection, in_answered);
	all->answer_count--;
	all->answer_bytes -= connection->answer_bytes;
}

static void connection_free(struct connection *connection)
{
	struct connections *all = connection->all;

	if (connection->answer_fd >= 0)
		take_answer_back(connection);
	DELIST(&all->list, connection, in_all);
	event_del(&connection->event);
	client_socket_end(connection->socket, all->runtime->closer);
	control__request__free_unpacked(connection->message, NULL);
	quota_charge(connection->user, RESOURCE_CONNECTIONS, -1);
	user_drop(connection->user);
	free(connection);
}

static void connection_fail(struct connection *connection, int error)
{
	endpoints_counters(connection->all->endpoints)->client_faults += error == -EPROTO;
	/* One that is to try again just sees the connection end, and does. */
	if (error != -ECONNRESET && error != -EAGAIN)
		client_socket_refuse(connection->socket, error);
	connection_free(connection);
}

static int await_client(struct connection *connection)
{
	struct timeval timeout = timeval_of(IDLE_TIMEOUT_NS);

	return event_add(&connection->event, &timeout) ? -ENOMEM : 0;
}

static void on_attach_pause_over(evutil_socket_t unused, short what, void *argument)
{
	struct connection *connection = argument;

	request_queue_add(&connection->all->attaches, &connection->request);
}

static enum request_step serve_attach(struct request *request)
{
	struct connection *connection = CONTAINER_OF(request, struct connection, request);
	struct connections *all = connection->all;
	const Control__Attach *attach = connection->message->attach;

	int r = attach_endpoint(all->endpoints, all->runtime, connection->socket, &connection->peer,
				attach);
	if (r == -EAGAIN)
		return REQUEST_MUST_WAIT;
	request_queue_remove(&all->attaches, request);
	if (!r) {
		connection->socket = -1;
		connection_free(connection);
	} else if ((r == -EUSERS || r == -EDQUOT || r == -ENFILE || r == -ENOMEM) &&
		   ++connection->attach_tries < ATTACH_TRIES) {
		/* The user may have just closed an endpoint, which takes a turn or two to free. */
		evtimer_assign(&connection->event, all->runtime->events, on_attach_pause_over,
			       connection);
		timer_start(&connection->event, ATTACH_PAUSE_NS);
	} else {
		endpoints_counters(all->endpoints)->attaches_refused++;
		log_debug("refused port %u to user %u: %s", attach->port, request->uid,
			  strerror(-r));
		connection_fail(connection, r);
	}
	return REQUEST_DONE;
}

/* Takes @report, and holds it until the client hangs up. One that loses it sooner asks again. */
static int send_answer(struct connection *connection, int report)
{
	struct connections *all = connection->all;
	Control__Notice notice = CONTROL__NOTICE__INIT;
	Control__Answer answer = CONTROL__ANSWER__INIT;

	while (all->answer_count >= ANSWERS_MAX || all->answer_bytes > ANSWER_BYTES_MAX)
		connection_free(TAILQ_FIRST(&all->answered));
	answer.size = connection->answer_bytes = (uint64_t)lseek(report, 0, SEEK_END);
	connection->answer_fd = report;
	ENLIST(&all->answered, connection, in_answered);
	all->answer_count++;
	all->answer_bytes += answer.size;
	notice.version = CONTROL_VERSION;
	notice.body_case = CONTROL__NOTICE__BODY_ANSWER;
	notice.answer = &answer;
	return control_send(connection->socket, &notice.base, &report, 1)
		       ?: await_client(connection);
}

static enum request_step serve_query(struct request *request)
{
	struct connection *connection = CONTAINER_OF(request, struct connection, request);
	struct query_handler *handler = connection->all->handler;
	const ProtobufCBinaryData *query = &connection->message->query;

	/* A signal that was sent before the query is heard in the next turn, and comes first. */
	if (!connection->has_waited) {
		connection->has_waited = true;
		return REQUEST_GOES_ON;
	}

	int r = handler->answer(handler, request->uid, query->data, query->len);
	if (r == -EINPROGRESS || r == -EAGAIN)
		return r == -EAGAIN ? REQUEST_MUST_WAIT : REQUEST_GOES_ON;
	request_queue_remove(&connection->all->queries, request);
	if (r >= 0)
		r = send_answer(connection, r);
	if (r < 0)
		connection_fail(connection, r == -EMFILE ? -ENFILE : r);
	return REQUEST_DONE;
}

/* -EAGAIN: it has not come yet. */
static int take_request(struct connection *connection)
{
	struct connections *all = connection->all;
	struct control_datagram datagram;

	int r = client_socket_receive(connection->socket, &datagram);
	if (r < 0)
		return r;
	connection->message = control__request__unpack(NULL, datagram.len, datagram.bytes);
	if (!connection->message)
		return -EPROTO;
	if (connection->message->version != CONTROL_VERSION)
		return -EPROTONOSUPPORT;
	if (connection->message->body_case == CONTROL__REQUEST__BODY_ATTACH)
		request_queue_add(&all->attaches, &connection->request);
	else if (connection->message->body_case == CONTROL__REQUEST__BODY_QUERY)
		request_queue_add(&all->queries, &connection->request);
	else
		return -EPROTO;
	return 0;
}

static void on_event(evutil_socket_t socket, short what, void *argument)
{
	struct connection *connection = argument;
	int r = -ECONNRESET;

	if (!connection->message)
		r = what & EV_READ ? take_request(connection) : -ETIMEDOUT;
	if (r == -EAGAIN)
		r = await_client(connection);
	if (r < 0)
		connection_fail(connection, r);
}

void connections_refuse(struct connections *all, int socket, int error)
{
	endpoints_counters(all->endpoints)->attaches_refused++;
	client_socket_refuse(socket, error);
	client_socket_end(socket, all->runtime->closer);
}

void connections_add(struct connections *all, int socket)
{
	struct connection *connection = calloc(1, sizeof(*connection));
	socklen_t len = sizeof(struct ucred);

	if (!connection || getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &connection->peer, &len) ||
	    !(connection->user = user_hold(all->runtime->quotas, connection->peer.uid))) {
		free(connection);
		connections_refuse(all, socket, -ENOMEM);
		return;
	}
	connection->all = all;
	connection->socket = socket;
	connection->answer_fd = -1;
	connection->request.uid = connection->peer.uid;
	event_assign(&connection->event, all->runtime->events, socket, EV_READ, on_event,
		     connection);
	ENLIST(&all->list, connection, in_all);

	bool is_allowed = !quota_check(connection->user, RESOURCE_CONNECTIONS, 1);
	quota_charge(connection->user, RESOURCE_CONNECTIONS, 1);
	if (is_allowed)
		on_event(socket, EV_READ, connection); /* the request is usually there already */
	else
		connection_fail(connection, -EAGAIN);
}

struct connections *connections_new(const struct runtime *runtime, struct endpoints *endpoints,
				    struct query_handler *queries)
{
	struct connections *all = malloc(sizeof(*all));

	if (!all)
		return NULL;
	*all = (struct connections){ .runtime = runtime,
				     .endpoints = endpoints,
				     .handler = queries };
	request_queue_init(&all->attaches, runtime->events, serve_attach);
	request_queue_init(&all->queries, runtime->events, serve_query);
	TAILQ_INIT(&all->list);
	TAILQ_INIT(&all->answered);
	return all;
}

void connections_free(struct connections *all)
{
	if (!all)
		return;
	request_queue_destroy(&all->attaches);
	request_queue_destroy(&all->queries);
	for (struct connection *at = TAILQ_FIRST(&all->list), *next; at; at = next) {
		next = TAILQ_NEXT(at, in_all);
		connection_free(at);
	}
	free(all);
}
