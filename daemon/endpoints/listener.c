#include "daemon/endpoints/listener.h"

#include "daemon/base/jobs.h"
#include "daemon/base/timer.h"
#include "daemon/endpoints/runtime.h"
#include "proto/control.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

enum { ACCEPTS_PER_TURN = 2, CLOSES_PENDING_MAX = 64 };
#define ACCEPT_PAUSE_NS MSEC(5)

struct listener {
	struct connections *connections;
	const struct job_queue *closer;
	struct event event, pause;
	int spare_fd; /* given up to refuse a connection when there is no other */
};

static int accept_one(int socket)
{
	return accept4(socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

static void open_spare(struct listener *listener)
{
	if (listener->spare_fd < 0)
		listener->spare_fd = open("/", O_PATH | O_CLOEXEC);
}

static void refuse_one(struct listener *listener, int socket)
{
	close_if_valid(&(int){ take_fd(&listener->spare_fd) });

	int accepted = accept_one(socket);
	if (accepted >= 0)
		connections_refuse(listener->connections, accepted, -ENFILE);
	else
		open_spare(listener);
}

/* The socket stays readable, so without a pause the loop would spin. */
static void pause_accepting(struct listener *listener)
{
	event_del(&listener->event);
	timer_start(&listener->pause, ACCEPT_PAUSE_NS);
}

static void on_connection(evutil_socket_t socket, short what, void *argument)
{
	struct listener *listener = argument;

	/* Sockets that wait to be closed count against no user's quota. */
	if (job_queue_pending(listener->closer) > CLOSES_PENDING_MAX) {
		pause_accepting(listener);
		return;
	}
	open_spare(listener);
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int accepted = accept_one(socket);

		if (accepted >= 0) {
			connections_add(listener->connections, accepted);
			continue;
		}
		if (errno == EAGAIN)
			return;
		if (errno == EMFILE || errno == ENFILE)
			refuse_one(listener, socket);
		pause_accepting(listener);
		return;
	}
}

static void on_pause_over(evutil_socket_t unused, short what, void *argument)
{
	struct listener *listener = argument;

	event_add(&listener->event, NULL);
}

int listener_open(struct listener **opened, const struct runtime *runtime,
		  struct endpoints *endpoints, int socket, struct query_handler *queries)
{
	struct listener *listener = *opened = malloc(sizeof(*listener));

	if (!listener)
		return -ENOMEM;
	*listener = (struct listener){ connections_new(runtime, endpoints, queries),
				       runtime->closer, .spare_fd = -1 };
	open_spare(listener);
	evutil_make_socket_nonblocking(socket);
	control_refuse_fds(socket); /* connections inherit it */
	event_assign(&listener->event, runtime->events, socket, EV_READ | EV_PERSIST, on_connection,
		     listener);
	evtimer_assign(&listener->pause, runtime->events, on_pause_over, listener);
	return listener->connections && !event_add(&listener->event, NULL) ? 0 : -ENOMEM;
}

void listener_close(struct listener *listener)
{
	if (!listener)
		return;
	connections_free(listener->connections);
	event_del(&listener->event);
	event_del(&listener->pause);
	close_if_valid(&listener->spare_fd);
	free(listener);
}
