#include "daemon/state/keeper_message.h"

#include "daemon/base/util.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union control_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(KEEPER_FDS_MAX * sizeof(int))];
};

int keeper_send(int socket, const char *text, const int *fds, size_t fd_count, int flags)
{
	union control_space space = { .header = { .cmsg_len = CMSG_LEN(fd_count * sizeof(int)),
						  .cmsg_level = SOL_SOCKET,
						  .cmsg_type = SCM_RIGHTS } };
	struct msghdr header = { .msg_iov = &(struct iovec){ (char *)text, strlen(text) },
				 .msg_iovlen = 1 };

	if (fd_count) {
		memcpy(CMSG_DATA(&space.header), fds, fd_count * sizeof(int));
		header.msg_control = &space;
		header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL | flags)) < 0 ? -errno : 0;
}

static void read_control(struct keeper_message *message, struct msghdr *header)
{
	struct ucred sender = { 0 };

	message->fd_count = 0;
	for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part)) {
		if (part->cmsg_type == SCM_CREDENTIALS) {
			memcpy(&sender, CMSG_DATA(part), sizeof(sender));
		} else if (part->cmsg_type == SCM_RIGHTS) {
			message->fd_count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
			memcpy(message->fds, CMSG_DATA(part), message->fd_count * sizeof(int));
		}
	}
	message->sender = sender.pid;
}

int keeper_receive(int socket, struct keeper_message *message)
{
	union control_space space;
	struct msghdr header = { .msg_iov = &(struct iovec){ message->text,
							     sizeof(message->text) - 1 },
				 .msg_iovlen = 1,
				 .msg_control = &space,
				 .msg_controllen = sizeof(space) };
	ssize_t len;

	/* A peer that died with messages unread shows as one ECONNRESET, ahead of what it had sent.
	 */
	do
		len = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
	while (len < 0 && (errno == EINTR || errno == ECONNRESET));
	if (len <= 0)
		return len ? -errno : -EPIPE;
	message->text[len] = '\0';
	read_control(message, &header);
	return header.msg_flags & MSG_CTRUNC ? -EMFILE : 0;
}
