#include "daemon/state/keeper_client.h"

#include "daemon/base/util.h"
#include "daemon/state/keeper.h"
#include "daemon/state/keeper_message.h"
#include "daemon/state/unix_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A keeper that takes longer has been stopped. */
static const struct timeval socket_timeout = { .tv_sec = 10 };

static int connect_to_keeper(const struct keeper_address *address)
{
	AUTO_CLOSE int keeper = unix_connect(&address->socket, 0);

	if (keeper < 0)
		return keeper == -ECONNREFUSED ? -ENOENT : keeper;
	if (setsockopt(keeper, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)) < 0 ||
	    setsockopt(keeper, SOL_SOCKET, SO_RCVTIMEO, &socket_timeout, sizeof(socket_timeout)) <
		    0 ||
	    setsockopt(keeper, SOL_SOCKET, SO_SNDTIMEO, &socket_timeout, sizeof(socket_timeout)) <
		    0)
		return -errno;

	uid_t owner = unix_peer_uid(keeper);
	return owner == geteuid() || (address->is_activated && owner == 0) ? take_fd(&keeper)
									   : -EPERM;
}

static void close_all(struct fd_table *table)
{
	FD_TABLE_FOREACH(entry, table)
		close(entry->stored.fd);
	fd_table_clear(table);
}

/* Takes @socket on success. */
static int take_over(int *socket, struct fd_table *table, struct keeper_connection *connection)
{
	struct keeper_message message;
	int r;

	while (!(r = keeper_receive(*socket, &message)) && strcmp(message.text, KEEPER_END) != 0) {
		char *names = message.text;

		for (size_t i = 0; i < message.fd_count && !r; i++)
			r = names ? fd_table_add(table, strsep(&names, ":"), message.fds[i])
				  : -EPROTO;
		if (r < 0)
			break;
	}
	if (r < 0) {
		close_all(table);
		return r == -EAGAIN ? -ETIMEDOUT : r;
	}
	*connection = (struct keeper_connection){ take_fd(socket), message.sender };
	return 0;
}

int keeper_join(const struct keeper_address *address, struct fd_table *table,
		struct keeper_connection *connection)
{
	AUTO_CLOSE int keeper = connect_to_keeper(address);

	int r = keeper < 0 ? keeper : take_over(&keeper, table, connection);
	return r == -EPIPE ? -ENOENT : r;
}

/* A fork alone would keep the daemon's keys and mappings alive. */
static int spawn(int listener, pid_t *child)
{
	char *const argv[] = { (char *)KEEPER_NAME, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);

	int error = posix_spawn_file_actions_adddup2(&actions, listener, KEEPER_LISTENER_FD);
	for (int fd = 0; fd <= STDERR_FILENO && !error; fd++)
		error = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	if (!error)
		error = posix_spawn(child, "/proc/self/exe", &actions, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -error;
}

static int start_detached(const struct keeper_address *address,
			  struct keeper_connection *connection)
{
	AUTO_CLOSE int listener = unix_listen(&address->socket, 0, 0600);
	/* Connected first, so that a keeper always has a daemon, if only a dead one. */
	AUTO_CLOSE int keeper = listener < 0 ? listener : connect_to_keeper(address);
	pid_t child = 0;

	int r = keeper < 0 ? keeper : spawn(listener, &child);
	if (r < 0)
		return r;
	close(take_fd(&listener));
	TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	return take_over(&keeper, &(struct fd_table){ 0 }, connection);
}

/* Connecting makes systemd start one, unless the last still runs. That one is sent away. */
static int start_activated(const struct keeper_address *address,
			   struct keeper_connection *connection)
{
	struct fd_table stale = { 0 };

	int r = keeper_join(address, &stale, connection);
	if (r < 0 || !fd_table_count(&stale))
		return r;
	close_all(&stale);
	keeper_dismiss(connection);
	close(connection->socket);
	return -EBUSY;
}

int keeper_start(const struct keeper_address *address, struct keeper_connection *connection)
{
	return (address->is_activated ? start_activated : start_detached)(address, connection);
}

void keeper_dismiss(const struct keeper_connection *connection)
{
	/* The read ends when the keeper has let go. */
	if (!keeper_send(connection->socket, KEEPER_STOPPING, NULL, 0, 0))
		keeper_receive(connection->socket, &(struct keeper_message){ 0 });
}
