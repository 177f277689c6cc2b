#include "daemon/endpoints/listener.h"

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/endpoints/attach.h"

#include <errno.h>
#include <fcntl.h>

enum { ACCEPTS_PER_TURN = 32, ATTACH_TRIES = 3 };
#define ATTACH_PAUSE_NS MSEC(1)
#define REQUEST_TIMEOUT_S 30
#define ACCEPT_PAUSE_NS MSEC(100)

struct listener {
	const struct runtime *runtime;
	struct endpoints *endpoints;
	struct query_handler *queries;
	struct event event, pause;
	int spare_fd; /* given up for a moment, to refuse a connection when there is no other */
	LIST_HEAD(, connection) connections;
};

struct connection {
	struct listener *listener;
	int socket;
	struct ucred peer;
	struct user *user;
	struct event event;
	bool answered;
	Control__Request *request;
	unsigned attach_tries;
	LIST_ENTRY(connection) in_listener;
};

static void connection_free(struct connection *connection)
{
	LIST_REMOVE(connection, in_listener);
	event_del(&connection->event);
	close_if_valid(&connection->socket);
	quota_charge(connection->user, RESOURCE_CONNECTIONS, -1);
	user_drop(connection->user);
	control__request__free_unpacked(connection->request, NULL);
	free(connection);
}

static void refuse(int socket, int error)
{
	Control__Notice notice = CONTROL__NOTICE__INIT;
	Control__Refusal refusal = CONTROL__REFUSAL__INIT;
	struct control_datagram unread;

	refusal.error = -error;
	notice.version = CONTROL_VERSION;
	notice.body_case = CONTROL__NOTICE__BODY_REFUSAL;
	notice.refusal = &refusal;
	control_send(socket, &notice.base, NULL, 0);
	/* Closing on an unread request would show the client a reset instead of the refusal. */
	shutdown(socket, SHUT_RD);
	control_receive(socket, &unread, false);
}

static int answer_query(struct connection *connection, const ProtobufCBinaryData *query)
{
	struct query_handler *queries = connection->listener->queries;
	Control__Notice notice = CONTROL__NOTICE__INIT;
	Control__Answer answer = CONTROL__ANSWER__INIT;
	AUTO_CLOSE int report =
		queries->answer(queries, connection->peer.uid, query->data, query->len);

	if (report < 0)
		return report == -EMFILE ? -ENFILE : report;
	notice.version = CONTROL_VERSION;
	notice.body_case = CONTROL__NOTICE__BODY_ANSWER;
	notice.answer = &answer;
	/* It stays counted until the client hangs up, since the report is memory of ours. */
	connection->answered = true;
	return control_send(connection->socket, &notice.base, &report, 1);
}

/* Returns 1 if it is to be tried again. */
static int attach(struct connection *connection)
{
	struct listener *listener = connection->listener;

	event_del(&connection->event);

	int r = attach_endpoint(listener->endpoints, listener->runtime, connection->socket,
				&connection->peer, connection->request->attach);
	/* The user may have just closed an endpoint, which takes the loop a turn or two to free. */
	if ((r == -EUSERS || r == -EDQUOT) && ++connection->attach_tries < ATTACH_TRIES) {
		timer_start(&connection->event, ATTACH_PAUSE_NS);
		return 1;
	}
	if (r < 0) {
		endpoints_counters(listener->endpoints)->attaches_refused++;
		log_debug("refused port %u to user %u: %s", connection->request->attach->port,
			  connection->peer.uid, strerror(-r));
		return r;
	}
	connection->socket = -1;
	return 0;
}

static int serve(struct connection *connection, const struct control_datagram *datagram)
{
	Control__Request *request = control__request__unpack(NULL, datagram->len, datagram->bytes);
	int r = -EPROTO;

	connection->request = request;
	if (request && request->version != CONTROL_VERSION)
		r = -EPROTONOSUPPORT;
	else if (request && request->body_case == CONTROL__REQUEST__BODY_ATTACH)
		r = attach(connection);
	else if (request && request->body_case == CONTROL__REQUEST__BODY_QUERY)
		r = answer_query(connection, &request->query);
	endpoints_counters(connection->listener->endpoints)->client_faults += r == -EPROTO;
	return r;
}

static void on_request(evutil_socket_t socket, short what, void *argument)
{
	struct connection *connection = argument;
	struct control_datagram datagram;
	int r = what & EV_READ ? control_receive(socket, &datagram, false) : -ETIMEDOUT;

	if (r == -EAGAIN)
		return;
	if (connection->attach_tries && r == -ETIMEDOUT)
		r = attach(connection);
	else if (connection->answered || connection->attach_tries)
		r = -ECONNRESET;
	else if (!r)
		r = serve(connection, &datagram);
	if (r < 0 && r != -ECONNRESET)
		refuse(socket, r);
	if (r < 0 || (!r && !connection->answered))
		connection_free(connection);
}

/* Takes @socket on success. */
static int connection_new(struct listener *listener, int socket)
{
	struct connection *connection = calloc(1, sizeof(*connection));
	socklen_t len = sizeof(struct ucred);

	if (!connection || getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &connection->peer, &len) ||
	    !(connection->user = user_hold(listener->runtime->quotas, connection->peer.uid))) {
		free(connection);
		return -ENOMEM;
	}
	connection->listener = listener;
	connection->socket = -1;
	event_assign(&connection->event, listener->runtime->events, socket, EV_READ | EV_PERSIST,
		     on_request, connection);
	LIST_INSERT_HEAD(&listener->connections, connection, in_listener);

	int r = quota_spare(connection->user, RESOURCE_CONNECTIONS) ? 0 : -EAGAIN;
	quota_charge(connection->user, RESOURCE_CONNECTIONS, 1);
	if (!r && event_add(&connection->event, &(struct timeval){ REQUEST_TIMEOUT_S }))
		r = -ENOMEM;
	if (r < 0) {
		connection_free(connection);
		return r;
	}
	connection->socket = socket;
	on_request(socket, EV_READ, connection); /* the request is usually there already */
	return 0;
}

static void turn_away(int socket, int error)
{
	/* One that is told to try again just sees the connection end, and does. */
	if (error != -EAGAIN)
		refuse(socket, error);
	close(socket);
}

static int accept_one(int socket)
{
	return accept4(socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

static void open_spare(struct listener *listener)
{
	listener->spare_fd = open("/", O_PATH | O_CLOEXEC);
}

static bool turn_one_away(struct listener *listener, int socket)
{
	close_if_valid(&listener->spare_fd);

	int accepted = accept_one(socket), error = errno;
	if (accepted >= 0) {
		endpoints_counters(listener->endpoints)->attaches_refused++;
		turn_away(accepted, -ENFILE);
	}
	open_spare(listener);
	errno = error;
	return accepted >= 0;
}

static void on_connection(evutil_socket_t socket, short what, void *argument)
{
	struct listener *listener = argument;

	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int accepted = accept_one(socket);

		if (accepted >= 0) {
			int r = connection_new(listener, accepted);
			if (r < 0)
				turn_away(accepted, r);
		} else if ((errno != EMFILE && errno != ENFILE) ||
			   !turn_one_away(listener, socket)) {
			if (errno == EAGAIN)
				return;
			/* The socket stays readable, so without a pause this would spin. */
			event_del(&listener->event);
			timer_start(&listener->pause, ACCEPT_PAUSE_NS);
			return;
		}
	}
}

static void on_pause_over(evutil_socket_t unused, short what, void *argument)
{
	event_add(&((struct listener *)argument)->event, NULL);
}

int listener_open(struct listener **opened, const struct runtime *runtime,
		  struct endpoints *endpoints, int socket, struct query_handler *queries)
{
	struct listener *listener = *opened = malloc(sizeof(*listener));

	if (!listener)
		return -ENOMEM;
	*listener =
		(struct listener){ .runtime = runtime, .endpoints = endpoints, .queries = queries };
	open_spare(listener);
	evutil_make_socket_nonblocking(socket);
	control_refuse_fds(socket); /* connections inherit it */
	event_assign(&listener->event, runtime->events, socket, EV_READ | EV_PERSIST, on_connection,
		     listener);
	evtimer_assign(&listener->pause, runtime->events, on_pause_over, listener);
	return event_add(&listener->event, NULL) ? -ENOMEM : 0;
}

void listener_close(struct listener *listener)
{
	if (!listener)
		return;
	for (struct connection *at = LIST_FIRST(&listener->connections), *next; at; at = next) {
		next = LIST_NEXT(at, in_listener);
		connection_free(at);
	}
	event_del(&listener->event);
	event_del(&listener->pause);
	close_if_valid(&listener->spare_fd);
	free(listener);
}
