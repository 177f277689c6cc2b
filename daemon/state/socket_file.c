#include "daemon/state/socket_file.h"

#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/config/config.h"
#include "daemon/state/unix_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* A killed process keeps its locks and sockets until the kernel has taken its memory apart. */
enum { DYING_POLLS = 1000, DYING_POLL_US = 1000 };

static int refuse(int error, const char *action, const char *path)
{
	bool denied = error == -EACCES || error == -EROFS;

	log_error("cannot %s %s: %s%s", action, path, strerror(-error),
		  denied ? " (set XPORT_SOCKET to use another folder)" : "");
	return error;
}

static int make_folder_of(const char *path)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);

	const char *folder = dirname(copy);
	if (access(folder, F_OK) < 0 && (mkdir(folder, 0755) < 0 || chmod(folder, 0755) < 0) &&
	    errno != EEXIST)
		return refuse(-errno, "create", folder);
	return 0;
}

/* A POSIX lock, because no child inherits one, even for an instant. */
int socket_file_lock(const char *path)
{
	struct flock lock = { .l_type = F_WRLCK };
	char name[PATH_MAX];

	int r = make_folder_of(path);
	if (r < 0)
		return r;
	snprintf(name, sizeof(name), "%s.lock", path);

	AUTO_CLOSE int fd = open(name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd < 0)
		return refuse(-errno, "open", name);
	for (int i = 0; i < DYING_POLLS; i++, usleep(DYING_POLL_US)) {
		if (!fcntl(fd, F_SETLK, &lock))
			return take_fd(&fd);
		if (errno != EAGAIN && errno != EACCES)
			return refuse(-errno, "lock", name);
	}
	fcntl(fd, F_GETLK, &lock);
	log_error("another xportd (process %d) is already running on %s", (int)lock.l_pid, path);
	return -EADDRINUSE;
}

static bool is_stale(const struct sockaddr_un *address)
{
	for (int i = 0; i < DYING_POLLS; i += 100, usleep(100 * DYING_POLL_US)) {
		AUTO_CLOSE int probe = unix_connect(address, SOCK_NONBLOCK);

		if (probe == -ECONNREFUSED || probe == -ENOENT)
			return true;
	}
	return false;
}

int socket_file_bind(const char *path, const struct config *config)
{
	struct sockaddr_un address;
	struct stat file;

	int r = unix_address(&address, path, "");
	if (r < 0)
		return refuse(r, "listen on", path);
	if (!lstat(path, &file) && !S_ISSOCK(file.st_mode))
		return refuse(-ENOTSOCK, "replace", path);
	if (!is_stale(&address)) {
		log_error("%s is in use: another xportd is already running, or xportd.socket",
			  path);
		return -EADDRINUSE;
	}

	int fd = unix_listen(&address, SOCK_NONBLOCK, (unsigned)config->control.mode);
	return fd < 0 ? refuse(fd, "listen on", path) : fd;
}

int socket_file_permit(const char *path, const struct config *config)
{
	const struct socket_group *group = &config->control.group;
	gid_t gid = group->gid == (gid_t)-1 ? getegid() : group->gid;
	mode_t mode = (mode_t)config->control.mode;
	struct stat file;

	if (stat(path, &file) < 0)
		return refuse(-errno, "find", path);
	/* With "auto", someone outside group xport still gets a daemon of their own. */
	if (file.st_gid != gid && chown(path, (uid_t)-1, gid) < 0 && *group->name) {
		log_error("control.group: cannot give %s to group %s: %m", path, group->name);
		return -EPERM;
	}
	if ((file.st_mode & ACCESSPERMS) != mode && chmod(path, mode) < 0) {
		log_error("control.mode: cannot set %s to %04o: %m", path, mode);
		return -EPERM;
	}
	return 0;
}
