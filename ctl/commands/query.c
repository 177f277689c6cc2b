#include "ctl/commands/query.h"
#include "ctl/commands/command.h"
#include "ctl/output/terminal.h"
#include "ctl/output/units.h"
#include "proto/control.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ANSWER_TIMEOUT_MS = 10000, RETRY_US = 10000 };

static int fail_for_permission(const char *path)
{
	const struct passwd *user = getpwuid(geteuid());
	const struct group *group = NULL;
	struct stat status;

	if (!stat(path, &status) && status.st_gid != 0 && (status.st_mode & S_IWGRP) &&
	    status.st_gid != getegid() && !group_member(status.st_gid))
		group = getgrgid(status.st_gid);
	if (!group) {
		fail(0, "%s: permission denied", path);
		advise("The daemon's control.group and control.mode decide who may attach.");
		return EXIT_NO_DAEMON;
	}
	fail(0, "%s: permission denied: you are not in group %s", path, group->gr_name);
	advise("Run `sudo usermod -aG %s %s`, then log in again.", group->gr_name,
	       user ? user->pw_name : "USER");
	return EXIT_NO_DAEMON;
}

int fail_to_attach(int error)
{
	const char *path = control_socket_path();

	switch (-error) {
	case EACCES:
		return fail_for_permission(path);
	case ENOENT:
		fail(0, "xportd is not running: nothing listens on %s", path);
		advise("Run `sudo systemctl start xportd`, or set XPORT_SOCKET to a daemon's "
		       "socket.");
		return EXIT_NO_DAEMON;
	case ETIMEDOUT:
	case EAGAIN:
	case ECONNRESET:
		fail(0, "xportd does not answer on %s", path);
		advise("It may be stopped or restarting: see `systemctl status xportd`.");
		return EXIT_NO_DAEMON;
	case EPROTONOSUPPORT:
		fail(0, "the xportd on %s does not speak to xportctl " XPORT_VERSION, path);
		advise("Install the same release of both, then run `sudo systemctl restart "
		       "xportd`.");
		return EXIT_NO_DAEMON;
	case ENAMETOOLONG:
	case ENOTDIR:
	case EPROTOTYPE:
		return fail(EXIT_NO_DAEMON, "%s: %s", path, strerror(-error));
	default:
		return fail(EXIT_FAILED, "cannot attach to xportd: %s", xport_strerror(error));
	}
}

void advise_on_closed_network(const Report__Network *network)
{
	advise("This node's network is closed: %s.", network->closed);
	advise("Run `sudo xportctl keygen /etc/xportd.key` on one node and copy the file to the "
	       "rest,");
	advise("then run `sudo systemctl reload xportd` on each.");
}

/* A daemon that is restarting drops the question, and its successor can answer it. */
static int ask(const Report__Query *question)
{
	uint64_t deadline_ns = now_ns() + ANSWER_TIMEOUT_MS * NS_PER_MS;
	uint8_t packed[CONTROL_DATAGRAM_MAX];
	size_t len = report__query__pack(question, packed);

	for (;; usleep(RETRY_US)) {
		int fd = control_query(control_socket_path(), packed, len, ANSWER_TIMEOUT_MS);

		if ((fd != -ECONNRESET && fd != -EAGAIN) || now_ns() >= deadline_ns)
			return fd;
	}
}

static Report__Report *unpack_file(int fd)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return NULL;
	if (!status.st_size)
		return report__report__unpack(NULL, 0, NULL);

	void *packed = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (packed == MAP_FAILED)
		return NULL;

	Report__Report *report = report__report__unpack(NULL, status.st_size, packed);
	munmap(packed, status.st_size);
	return report;
}

static bool is_whole(const Report__Report *report, Report__Query__Topic topic)
{
	if (topic == REPORT__QUERY__TOPIC__STATS)
		return report->node;
	return report->network && (report->node || topic != REPORT__QUERY__TOPIC__STATUS);
}

int query(Report__Query__Topic topic, const struct xport_addr *about, Report__Report **report)
{
	Report__Query question = REPORT__QUERY__INIT;

	question.topic = topic;
	if (about)
		question.address =
			(ProtobufCBinaryData){ sizeof(about->node), (uint8_t *)about->node };

	int fd = ask(&question);
	if (fd < 0)
		return fail_to_attach(fd);
	*report = unpack_file(fd);
	close(fd);
	if (*report && is_whole(*report, topic))
		return EXIT_OK;
	query_free(*report);
	fail(0, "cannot read the daemon's report");
	return EXIT_FAILED;
}

void query_free(Report__Report *report)
{
	report__report__free_unpacked(report, NULL);
}
