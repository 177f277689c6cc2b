/* The daemon's side of the keeper: starting one, and taking over from one. */
#include "daemon/state/keeper.h"

#include "daemon/base/util.h"
#include "daemon/state/note.h"
#include "daemon/state/unix_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A keeper that takes longer has been stopped. */
static const struct timeval patience = { .tv_sec = 10 };

static int connect_to_keeper(const struct sockaddr_un *door)
{
	AUTO_CLOSE int keeper = unix_connect(door, 0);

	if (keeper < 0)
		return keeper == -ECONNREFUSED ? -ENOENT : keeper;
	if (setsockopt(keeper, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    setsockopt(keeper, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0)
		return -errno;

	int r = unix_check_peer(keeper);
	return r < 0 ? r : take_fd(&keeper);
}

static int take_over(int keeper, struct shelf *shelf)
{
	struct note note;
	int r;

	while (!(r = note_receive(keeper, &note)) && strcmp(note.text, NOTE_END) != 0) {
		char *names = note.text;

		for (size_t i = 0; i < note.fd_count; i++) {
			r = names ? shelf_add(shelf, strsep(&names, ":"), note.fds[i]) : -EPROTO;
			if (r < 0)
				return r;
		}
	}
	return r == -EAGAIN ? -ETIMEDOUT : r;
}

int keeper_join(const struct sockaddr_un *door, struct shelf *shelf)
{
	AUTO_CLOSE int keeper = connect_to_keeper(door);

	if (keeper < 0)
		return keeper;

	int r = take_over(keeper, shelf);
	if (!r)
		return take_fd(&keeper);
	SHELF_FOREACH(item, shelf)
		close(item->stored.fd);
	shelf_clear(shelf);
	return r == -EPIPE ? -ENOENT : r;
}

/* A fork alone would keep the daemon's keys and mappings alive. */
static int spawn(int door, pid_t *child)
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

	int error = posix_spawn_file_actions_adddup2(&actions, door, KEEPER_DOOR_FD);
	for (int fd = 0; fd <= STDERR_FILENO && !error; fd++)
		error = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	if (!error)
		error = posix_spawn(child, "/proc/self/exe", &actions, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -error;
}

int keeper_start(const struct sockaddr_un *door)
{
	AUTO_CLOSE int listener = unix_listen(door, 0, 0600);
	/* Connected first, so that a keeper always has a daemon, if only a dead one. */
	AUTO_CLOSE int keeper = listener < 0 ? listener : connect_to_keeper(door);
	pid_t child = 0;

	int r = keeper < 0 ? keeper : spawn(listener, &child);
	if (r < 0)
		return r;
	close(take_fd(&listener));
	TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	r = take_over(keeper, &(struct shelf){ 0 });
	return r < 0 ? r : take_fd(&keeper);
}
