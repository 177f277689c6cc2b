#include "daemon/state/systemd.h"

#include "daemon/base/util.h"
#include "daemon/state/note.h"
#include "daemon/state/unix_socket.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

/* Stored names have no capitals, so each of these can stand for a prefix. */
static const struct {
	char letter;
	const char *prefix;
} abbreviations[] = { { 'B', BOX_PREFIX }, { 'C', CLIENT_PREFIX }, { 'S', SEGMENT_PREFIX } };

struct systemd_name systemd_shorten(const char *name)
{
	struct systemd_name out;

	snprintf(out.text, sizeof(out.text), "%s", name);
	for (size_t i = 0; i < COUNT_OF(abbreviations); i++) {
		const char *rest = after_prefix(name, abbreviations[i].prefix);

		if (rest)
			snprintf(out.text, sizeof(out.text), "%c%s", abbreviations[i].letter, rest);
	}
	return out;
}

static int shelve_in_full(struct shelf *shelf, const char *name, int fd)
{
	char full[2 * STORE_NAME_MAX];

	for (size_t i = 0; i < COUNT_OF(abbreviations); i++) {
		if (*name == abbreviations[i].letter) {
			snprintf(full, sizeof(full), "%s%s", abbreviations[i].prefix, name + 1);
			return shelf_add(shelf, full, fd);
		}
	}
	return shelf_add(shelf, name, fd);
}

int systemd_inherit(struct shelf *shelf, int *activated)
{
	char **names = NULL;
	int count = sd_listen_fds_with_names(true, &names), r = MIN(count, 0);

	*activated = -1;
	for (int i = 0; i < count; i++) {
		int fd = SD_LISTEN_FDS_START + i;

		/* A socket unit's descriptor comes first. */
		if (!i && strcmp(names[i], LISTENER_NAME) != 0 &&
		    sd_is_socket(fd, 0, 0, true) > 0) {
			*activated = fd;
			r = sd_is_socket(fd, AF_UNIX, SOCK_SEQPACKET, true) > 0 ? 0 : -EPROTOTYPE;
		} else if (!r) {
			r = shelve_in_full(shelf, names[i], fd);
		}
		free(names[i]);
	}
	free(names);
	return r;
}

/* Any descendant of a service may have inherited its environment. */
static bool is_main_process(void)
{
	const char *pid = getenv("SYSTEMD_EXEC_PID");

	return !pid || strtol(pid, NULL, 10) == getpid();
}

size_t systemd_capacity(void)
{
	const char *capacity = getenv("FDSTORE");

	return capacity ? strtoul(capacity, NULL, 10) : 0;
}

/* sd_notify() would open a socket for each note, and so could not drop a descriptor just when the
 * daemon has run out of them. */
int systemd_join(void)
{
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address;

	if (!path || !systemd_capacity() || !is_main_process())
		return -ENOENT;
	if (unix_address(&address, path, "") < 0)
		return -ENAMETOOLONG;
	if (*path == '@')
		address.sun_path[0] = '\0';

	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t len = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, len) < 0)
		return -errno;
	return take_fd(&fd);
}
