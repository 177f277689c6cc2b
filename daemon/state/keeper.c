/* The keeper process. */
#include "daemon/state/keeper.h"

#include "daemon/base/descriptors.h"
#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/state/fd_table.h"
#include "daemon/state/keeper_message.h"
#include "daemon/state/unix_socket.h"
#include "shm/clock.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>

/* With no client to wait for, the control socket still stays open across a prompt restart. */
enum { GRACE_MS = 1000 };

struct keeper {
	struct fd_table table;
	int64_t timeout_ms; /* 0 until the first filling is whole, so that no part of one is kept */
};

static int64_t now_ms(void)
{
	return (int64_t)(clock_now_ns() / 1000000);
}

static int hand_over(const struct fd_table *table, int daemon)
{
	struct keeper_message message = { 0 };
	char *end = message.text;

	FD_TABLE_FOREACH(entry, table) {
		end += sprintf(end, "%s:", entry->stored.name);
		message.fds[message.fd_count++] = entry->stored.fd;
		if (message.fd_count < KEEPER_FDS_MAX && entry->hh.next)
			continue;

		int r = keeper_send(daemon, message.text, message.fds, message.fd_count, 0);
		if (r < 0)
			return r;
		message.fd_count = 0;
		end = message.text;
	}
	return keeper_send(daemon, KEEPER_END, NULL, 0, 0);
}

static int apply(struct keeper *keeper, const struct keeper_message *message)
{
	const char *rest;

	if ((rest = after_prefix(message->text, KEEPER_PUT)))
		return message->fd_count == 1 ? fd_table_add(&keeper->table, rest, message->fds[0])
					      : -EPROTO;
	if ((rest = after_prefix(message->text, KEEPER_DROP))) {
		close_promptly(fd_table_remove(&keeper->table, rest));
		return 0;
	}
	if ((rest = after_prefix(message->text, KEEPER_KEEP)))
		keeper->timeout_ms = strtoll(rest, NULL, 10);
	return strcmp(message->text, KEEPER_STOPPING) ? 0 : -ECANCELED;
}

/* Returns once the daemon has gone, with whether the table is whole and worth keeping. A keeper
 * that cannot do as it is told exits, and its daemon starts another. */
static bool serve(struct keeper *keeper, int daemon)
{
	struct keeper_message message;
	int r;

	/* If this fails then the daemon is dead, which the first read shows. */
	if (hand_over(&keeper->table, daemon) < 0)
		shutdown(daemon, SHUT_RDWR);
	do
		r = keeper_receive(daemon, &message);
	while (!r && !(r = apply(keeper, &message)));
	return r == -EPIPE;
}

/* Returns a daemon's connection, or -1 at @deadline_ms or once @client, if any, has hung up. */
static int await_daemon(int client, int64_t deadline_ms)
{
	struct pollfd fds[] = { { .fd = KEEPER_LISTENER_FD, .events = POLLIN }, { .fd = client } };

	for (int64_t left; (left = deadline_ms - now_ms()) > 0 && !fds[1].revents;) {
		if (poll(fds, COUNT_OF(fds), (int)left) <= 0 || !fds[0].revents)
			continue;

		AUTO_CLOSE int daemon = accept(KEEPER_LISTENER_FD, NULL, NULL);
		if (daemon < 0)
			break;
		if (unix_peer_uid(daemon) == geteuid())
			return take_fd(&daemon);
	}
	return -1;
}

/* The keeper waits while any client lives, so it need watch only one at a time. After that it waits
 * only if it holds a segment, since that may have undelivered messages. */
static int await_next_daemon(const struct keeper *keeper)
{
	int64_t start_ms = now_ms(), deadline_ms = start_ms + keeper->timeout_ms;
	bool holds_messages = false;
	int daemon = -1;

	FD_TABLE_FOREACH(entry, &keeper->table) {
		holds_messages |= after_prefix(entry->stored.name, SEGMENT_PREFIX) != NULL;
		if (daemon < 0 && after_prefix(entry->stored.name, CLIENT_PREFIX))
			daemon = await_daemon(entry->stored.fd, deadline_ms);
	}
	if (!holds_messages)
		deadline_ms = MIN(deadline_ms, start_ms + GRACE_MS);
	return daemon < 0 ? await_daemon(-1, deadline_ms) : daemon;
}

static int accept_first_daemon(void)
{
	AUTO_CLOSE int daemon = accept(KEEPER_LISTENER_FD, NULL, NULL);

	prctl(PR_SET_NAME, KEEPER_NAME);
	return daemon < 0 || unix_peer_uid(daemon) != geteuid() ? -1 : take_fd(&daemon);
}

static int run(int daemon)
{
	struct keeper keeper = { 0 };

	while (daemon >= 0 && serve(&keeper, daemon)) {
		close(daemon);
		daemon = await_next_daemon(&keeper);
	}
	/* A daemon that sees the keeper go finds its sockets closed already. */
	FD_TABLE_FOREACH(entry, &keeper.table)
		close_promptly(entry->stored.fd);
	close(KEEPER_LISTENER_FD);
	fd_table_clear(&keeper.table);
	return EXIT_SUCCESS;
}

int keeper_run_activated(void)
{
	if (sd_listen_fds(true) != 1) {
		log_error("--keeper needs one listening socket, from " KEEPER_NAME ".socket");
		return EX_USAGE;
	}

	int daemon = accept_first_daemon();
	return daemon < 0 ? EXIT_FAILURE : run(daemon);
}

/* Whoever started the daemon may be waiting for the end of a pipe that it left open. */
static void close_inherited(void)
{
	DIR *folder = opendir("/proc/self/fd");

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd > KEEPER_LISTENER_FD && fd != dirfd(folder))
			close(fd);
	}
	closedir(folder);
}

int keeper_run_detached(void)
{
	close_inherited();

	int daemon = accept_first_daemon();
	if (daemon < 0 || chdir("/") < 0)
		return EXIT_FAILURE;

	pid_t orphan = fork();
	if (orphan)
		_exit(orphan < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	return run(daemon);
}
