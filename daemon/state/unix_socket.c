#include "daemon/state/unix_socket.h"

#include "daemon/base/util.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

int unix_address(struct sockaddr_un *address, const char *path, const char *suffix)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };

	int len = snprintf(address->sun_path, sizeof(address->sun_path), "%s%s", path, suffix);
	return (size_t)len < sizeof(address->sun_path) ? 0 : -ENAMETOOLONG;
}

int unix_connect(const struct sockaddr_un *address, int flags)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);

	if (fd < 0 || connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0)
		return -errno;
	return take_fd(&fd);
}

int unix_listen(const struct sockaddr_un *address, int flags, unsigned mode)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);

	if (fd < 0 || (unlink(address->sun_path) < 0 && errno != ENOENT))
		return -errno;

	mode_t usual = umask(~mode & 0777);
	int bound = bind(fd, (const struct sockaddr *)address, sizeof(*address));
	umask(usual);
	return bound < 0 || listen(fd, INT_MAX) < 0 ? -errno : take_fd(&fd);
}

uid_t unix_peer_uid(int socket)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &len) ? (uid_t)-1 : peer.uid;
}
