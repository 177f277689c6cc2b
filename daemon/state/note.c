#include "daemon/state/note.h"

#include "daemon/base/util.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union fd_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(NOTE_FDS_MAX * sizeof(int))];
};

int note_send(int socket, const char *text, const int *fds, size_t fd_count)
{
	union fd_space space = { .header = { .cmsg_len = CMSG_LEN(fd_count * sizeof(int)),
					     .cmsg_level = SOL_SOCKET,
					     .cmsg_type = SCM_RIGHTS } };
	struct msghdr header = { .msg_iov = &(struct iovec){ (char *)text, strlen(text) },
				 .msg_iovlen = 1 };

	if (fd_count) {
		memcpy(CMSG_DATA(&space.header), fds, fd_count * sizeof(int));
		header.msg_control = &space;
		header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int note_receive(int socket, struct note *note)
{
	union fd_space space;
	struct msghdr header = { .msg_iov = &(struct iovec){ note->text, sizeof(note->text) - 1 },
				 .msg_iovlen = 1,
				 .msg_control = &space,
				 .msg_controllen = sizeof(space) };
	ssize_t len;

	/* A peer that died with notes unread shows as one ECONNRESET, ahead of what it had sent. */
	do
		len = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
	while (len < 0 && (errno == EINTR || errno == ECONNRESET));
	if (len <= 0)
		return len ? -errno : -EPIPE;

	const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
	note->text[len] = '\0';
	note->fd_count = rights ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
	if (rights)
		memcpy(note->fds, CMSG_DATA(rights), note->fd_count * sizeof(int));
	return header.msg_flags & MSG_CTRUNC ? -EMFILE : 0;
}
