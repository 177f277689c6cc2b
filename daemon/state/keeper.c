/* The keeper process. */
#include "daemon/state/keeper.h"

#include "daemon/base/util.h"
#include "daemon/state/note.h"
#include "daemon/state/unix_socket.h"
#include "shm/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>

/* With no client to wait for, the control socket still stays open across a prompt restart. */
enum { GRACE_MS = 1000 };

struct keeper {
	struct shelf shelf;
	int64_t timeout_ms; /* 0 until the first filling is whole, so that no part of one is kept */
};

static int64_t now_ms(void)
{
	return (int64_t)(clock_now_ns() / 1000000);
}

static int hand_over(const struct shelf *shelf, int daemon)
{
	struct note note = { 0 };
	char *end = note.text;

	SHELF_FOREACH(item, shelf) {
		end += sprintf(end, "%s:", item->stored.name);
		note.fds[note.fd_count++] = item->stored.fd;
		if (note.fd_count < NOTE_FDS_MAX && item->hh.next)
			continue;

		int r = note_send(daemon, note.text, note.fds, note.fd_count);
		if (r < 0)
			return r;
		note.fd_count = 0;
		end = note.text;
	}
	return note_send(daemon, NOTE_END, NULL, 0);
}

static int obey(struct keeper *keeper, const struct note *note)
{
	const char *rest;

	if ((rest = after_prefix(note->text, NOTE_PUT)))
		return note->fd_count == 1 ? shelf_add(&keeper->shelf, rest, note->fds[0])
					   : -EPROTO;
	if ((rest = after_prefix(note->text, NOTE_DROP))) {
		close_if_valid(&(int){ shelf_remove(&keeper->shelf, rest) });
		return 0;
	}
	if ((rest = after_prefix(note->text, NOTE_KEEP)))
		keeper->timeout_ms = strtoll(rest, NULL, 10);
	return strcmp(note->text, NOTE_STOPPING) ? 0 : -ECANCELED;
}

/* Returns once the daemon has gone, with whether the shelf is whole and worth keeping. A keeper
 * that cannot obey exits, and its daemon starts another. */
static bool serve(struct keeper *keeper, int daemon)
{
	struct note note;
	int r;

	/* If this fails then the daemon is dead, which the first read shows. */
	if (hand_over(&keeper->shelf, daemon) < 0)
		shutdown(daemon, SHUT_RDWR);
	do
		r = note_receive(daemon, &note);
	while (!r && !(r = obey(keeper, &note)));
	return r == -EPIPE;
}

/* Returns a daemon's connection, or -1 at @deadline_ms or once @client, if any, has hung up. */
static int await_daemon(int client, int64_t deadline_ms)
{
	struct pollfd fds[] = { { .fd = KEEPER_DOOR_FD, .events = POLLIN }, { .fd = client } };

	for (int64_t left; (left = deadline_ms - now_ms()) > 0 && !fds[1].revents;) {
		if (poll(fds, COUNT_OF(fds), (int)left) <= 0 || !fds[0].revents)
			continue;

		AUTO_CLOSE int daemon = accept(KEEPER_DOOR_FD, NULL, NULL);
		if (daemon < 0)
			break;
		if (!unix_check_peer(daemon))
			return take_fd(&daemon);
	}
	return -1;
}

/* One live client is reason enough to stay, so they are watched one at a time. A daemon drops a
 * segment once its client is gone and its messages are delivered; any other may hold some. */
static int outlast_outage(const struct keeper *keeper)
{
	int64_t start_ms = now_ms(), deadline_ms = start_ms + keeper->timeout_ms;
	bool holds_messages = false;
	int daemon = -1;

	SHELF_FOREACH(item, &keeper->shelf) {
		holds_messages |= after_prefix(item->stored.name, SEGMENT_PREFIX) != NULL;
		if (daemon < 0 && after_prefix(item->stored.name, CLIENT_PREFIX))
			daemon = await_daemon(item->stored.fd, deadline_ms);
	}
	if (!holds_messages)
		deadline_ms = MIN(deadline_ms, start_ms + GRACE_MS);
	return daemon < 0 ? await_daemon(-1, deadline_ms) : daemon;
}

int keeper_main(void)
{
	struct keeper keeper = { 0 };

	prctl(PR_SET_NAME, KEEPER_NAME);
	closefrom(KEEPER_DOOR_FD + 1);

	int daemon = accept(KEEPER_DOOR_FD, NULL, NULL);
	if (daemon < 0 || unix_check_peer(daemon) < 0 || chdir("/") < 0)
		return EXIT_FAILURE;

	pid_t orphan = fork();
	if (orphan)
		_exit(orphan < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	while (daemon >= 0 && serve(&keeper, daemon)) {
		close(daemon);
		daemon = outlast_outage(&keeper);
	}
	/* A daemon that sees the keeper go finds its sockets closed already. */
	SHELF_FOREACH(item, &keeper.shelf)
		close(item->stored.fd);
	close(KEEPER_DOOR_FD);
	shelf_clear(&keeper.shelf);
	return EXIT_SUCCESS;
}
