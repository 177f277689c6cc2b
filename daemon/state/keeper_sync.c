#include "daemon/state/keeper_sync.h"

#include "daemon/base/jobs.h"
#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/state/keeper_message.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

enum { MESSAGES_PER_TURN = 64, MESSAGE_TEXT_MAX = 128 };
/* Well within the ten seconds for which a client waits to attach. */
#define STALL_TIMEOUT_NS SEC(3)
#define RETRY_NS SEC(1)

struct keeper_sync {
	struct keeper_address address;
	struct keeper_connection keeper; /* no socket between one keeper and the next */
	struct event_base *events;
	struct event watch; /* of the socket or, while there is none, of the next try */
	struct fd_table table;
	uint64_t timeout_ns;
	int error; /* of the last start */

	/* The backlog, in the order in which it is sent. */
	struct fd_table drops;
	const struct fd_entry *unsent; /* and all that follow it in the table */
	bool timeout_is_due;
	bool is_behind; /* there is a backlog, or the socket was full */

	struct job_queue *jobs; /* opened when first needed */
	struct {
		struct job job;
		struct keeper_connection keeper;
		int error;
		bool is_running;
		bool is_unproven; /* no keeper has been filled since the last start */
	} start;
};

static void on_event(evutil_socket_t fd, short what, void *argument);

static void watch(struct keeper_sync *sync, short what, uint64_t timeout_ns)
{
	struct timeval timeout = timeval_of(timeout_ns);

	if (event_initialized(&sync->watch))
		event_del(&sync->watch);
	event_assign(&sync->watch, sync->events, what ? sync->keeper.socket : -1, what, on_event,
		     sync);
	event_add(&sync->watch, timeout_ns == NEVER ? NULL : &timeout);
}

/* A keeper sends nothing after its hand-over, so a readable socket means that it has gone. */
static void set_behind(struct keeper_sync *sync, bool is_behind)
{
	sync->is_behind = is_behind;
	watch(sync, is_behind ? EV_READ | EV_WRITE : EV_READ, is_behind ? STALL_TIMEOUT_NS : NEVER);
}

/* One that is left alive would hold clients' sockets and memory when it went on. */
static void lose_keeper(struct keeper_sync *sync, int error)
{
	bool has_gone = error == -EPIPE || error == -ECONNRESET;

	if (!has_gone && sync->keeper.pid)
		kill(sync->keeper.pid, SIGKILL);
	if (has_gone || error == -EAGAIN)
		log_warning("the keeper %s; starting another",
			    has_gone ? "has gone" : "does not answer");
	else
		log_warning("cannot write to the keeper: %s; starting another", strerror(-error));
	watch(sync, 0, sync->start.is_unproven ? RETRY_NS : 0);
	close(take_fd(&sync->keeper.socket));
	fd_table_clear(&sync->drops);
	sync->unsent = NULL;
	sync->is_behind = true;
}

static void run_start(struct job *job)
{
	struct keeper_sync *sync = CONTAINER_OF(job, struct keeper_sync, start.job);

	sync->start.error = keeper_start(&sync->address, &sync->start.keeper);
}

static void log_start_failure(const struct keeper_sync *sync, int error)
{
	log_error("cannot start a keeper on %s: %s", sync->address.socket.sun_path,
		  strerror(-error));
}

static void finish_start(struct job *job)
{
	struct keeper_sync *sync = CONTAINER_OF(job, struct keeper_sync, start.job);

	sync->start.is_running = false;
	if (sync->start.error && sync->start.error != sync->error)
		log_start_failure(sync, sync->start.error);
	sync->error = sync->start.error;
	if (sync->error) {
		watch(sync, 0, RETRY_NS);
		return;
	}
	sync->keeper = sync->start.keeper;
	sync->unsent = sync->table.first;
	sync->timeout_is_due = true;
	set_behind(sync, true);
}

static void begin_start(struct keeper_sync *sync)
{
	event_del(&sync->watch);
	sync->start.is_running = sync->start.is_unproven = true;
	sync->start.job = (struct job){ run_start, finish_start };
	sync->start.error = sync->jobs ? 0 : job_queue_open(&sync->jobs, sync->events);
	if (sync->start.error)
		finish_start(&sync->start.job);
	else
		job_queue_submit(sync->jobs, &sync->start.job);
}

static int tell(const struct keeper_sync *sync, const char *verb, const char *operand, int fd,
		int flags)
{
	char text[MESSAGE_TEXT_MAX];

	snprintf(text, sizeof(text), "%s%s", verb, operand);
	return keeper_send(sync->keeper.socket, text, &fd, fd >= 0, flags);
}

static int tell_timeout(const struct keeper_sync *sync, int flags)
{
	char ms[STORE_NAME_MAX];

	snprintf(ms, sizeof(ms), "%" PRIu64, sync->timeout_ns / MSEC(1));
	return tell(sync, KEEPER_KEEP, ms, -1, flags);
}

static bool has_backlog(const struct keeper_sync *sync)
{
	return sync->drops.first || sync->unsent || sync->timeout_is_due;
}

static int send_next(struct keeper_sync *sync, int flags)
{
	const struct fd_entry *drop = sync->drops.first, *put = sync->unsent;
	int r;

	if (drop) {
		r = tell(sync, KEEPER_DROP, drop->stored.name, -1, flags);
		if (!r)
			fd_table_remove(&sync->drops, drop->stored.name);
	} else if (put) {
		r = tell(sync, KEEPER_PUT, put->stored.name, put->stored.fd, flags);
		if (!r)
			sync->unsent = fd_table_next(put);
	} else {
		r = tell_timeout(sync, flags);
		if (!r)
			sync->timeout_is_due = sync->start.is_unproven = false;
	}
	return r;
}

static void send_slice(struct keeper_sync *sync)
{
	int r = 0;

	for (int i = 0; i < MESSAGES_PER_TURN && !r && has_backlog(sync); i++)
		r = send_next(sync, MSG_DONTWAIT);
	if (!r || r == -EAGAIN)
		set_behind(sync, has_backlog(sync));
	else
		lose_keeper(sync, r);
}

static void on_event(evutil_socket_t fd, short what, void *argument)
{
	struct keeper_sync *sync = argument;

	if (sync->keeper.socket < 0)
		begin_start(sync);
	else if (what & EV_READ)
		lose_keeper(sync, -EPIPE);
	else if (what & EV_WRITE)
		send_slice(sync);
	else
		lose_keeper(sync, -EAGAIN);
}

/* -EAGAIN if it could not be sent for the keeper's sake. */
static int tell_now(struct keeper_sync *sync, const char *verb, const char *name, int fd)
{
	if (sync->is_behind)
		return -EAGAIN;

	int r = tell(sync, verb, name, fd, MSG_DONTWAIT);
	if (r == -EAGAIN)
		set_behind(sync, true);
	if (r != -EPIPE && r != -ECONNRESET)
		return r;
	lose_keeper(sync, r);
	return -EAGAIN;
}

int keeper_sync_put(struct keeper_sync *sync, const char *name, int fd)
{
	keeper_sync_drop(sync, name);

	int r = fd_table_add(&sync->table, name, fd);
	if (r < 0)
		return r;
	r = tell_now(sync, KEEPER_PUT, name, fd);
	if (r < 0)
		fd_table_remove(&sync->table, name);
	return r;
}

void keeper_sync_drop(struct keeper_sync *sync, const char *name)
{
	if (sync->unsent && !strcmp(sync->unsent->stored.name, name))
		sync->unsent = fd_table_next(sync->unsent);
	if (fd_table_remove(&sync->table, name) < 0 || !tell_now(sync, KEEPER_DROP, name, -1) ||
	    sync->keeper.socket < 0)
		return;
	if (fd_table_add(&sync->drops, name, -1) < 0)
		lose_keeper(sync, -ENOMEM);
	else if (!sync->is_behind)
		set_behind(sync, true);
}

void keeper_sync_set_timeout(struct keeper_sync *sync, uint64_t timeout_ns)
{
	sync->timeout_ns = timeout_ns;
	sync->timeout_is_due = true;
	if (!sync->is_behind)
		send_slice(sync);
}

const int *keeper_sync_error(const struct keeper_sync *sync)
{
	return &sync->error;
}

static int send_backlog(struct keeper_sync *sync)
{
	int r = 0;

	/* At least one message, to find out a keeper that has just died. */
	sync->timeout_is_due = true;
	while (!r && has_backlog(sync))
		r = send_next(sync, 0);
	if (r < 0)
		lose_keeper(sync, r);
	else
		set_behind(sync, false);
	return r;
}

void keeper_sync_flush(struct keeper_sync *sync)
{
	if (sync->keeper.socket >= 0 && !send_backlog(sync))
		return;
	if (!sync->start.is_running)
		begin_start(sync);
	if (sync->jobs)
		job_queue_drain(sync->jobs);
	if (sync->keeper.socket >= 0)
		send_backlog(sync);
}

const struct fd_table *keeper_sync_table(const struct keeper_sync *sync)
{
	return &sync->table;
}

static int meet_keeper(struct keeper_sync *sync)
{
	int r = keeper_join(&sync->address, &sync->table, &sync->keeper);

	if (r == -ENOENT) {
		r = keeper_start(&sync->address, &sync->keeper);
		if (r < 0)
			log_start_failure(sync, r);
	} else if (r < 0) {
		log_error("cannot take over from %s: %s", sync->address.socket.sun_path,
			  r == -EPERM || r == -EACCES ? "it is another user's keeper"
			  : r == -ETIMEDOUT	      ? "the keeper does not answer; is it stopped?"
						      : strerror(-r));
	}
	return r;
}

int keeper_sync_open(struct keeper_sync **opened, const struct keeper_address *address,
		     struct event_base *events)
{
	struct keeper_sync *sync = malloc(sizeof(*sync));

	if (!sync) {
		log_error("out of memory");
		return -ENOMEM;
	}
	*sync = (struct keeper_sync){ .address = *address, .events = events };

	int r = meet_keeper(sync);
	if (r < 0) {
		free(sync);
		return r;
	}
	set_behind(sync, false);
	*opened = sync;
	return 0;
}

void keeper_sync_close(struct keeper_sync *sync, bool dismiss)
{
	if (!sync)
		return;
	job_queue_close(sync->jobs);
	event_del(&sync->watch);
	if (dismiss && sync->keeper.socket >= 0)
		keeper_dismiss(&sync->keeper);
	close_if_valid(&sync->keeper.socket);
	fd_table_clear(&sync->table);
	fd_table_clear(&sync->drops);
	free(sync);
}
