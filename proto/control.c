#include "proto/control.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83
#endif

union fd_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(CONTROL_FDS_MAX * sizeof(int))];
};

const char *control_socket_path(void)
{
	const char *path = secure_getenv("XPORT_SOCKET");

	return path && *path ? path : CONTROL_SOCKET_PATH;
}

int control_connect(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (strlen(path) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, strlen(path));

	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return -errno;
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;

	int error = errno;
	close(fd);
	return error == ECONNREFUSED ? -ENOENT : -error;
}

int control_send(int socket, const ProtobufCMessage *message, const int *fds, size_t fd_count)
{
	uint8_t bytes[CONTROL_DATAGRAM_MAX];
	union fd_space space = { 0 };
	struct iovec data = { bytes, protobuf_c_message_get_packed_size(message) };
	struct msghdr header = { .msg_iov = &data, .msg_iovlen = 1 };

	if (data.iov_len > sizeof(bytes))
		return -EMSGSIZE;
	protobuf_c_message_pack(message, bytes);
	if (fd_count) {
		header.msg_control = &space;
		header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
		space.header.cmsg_level = SOL_SOCKET;
		space.header.cmsg_type = SCM_RIGHTS;
		space.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		memcpy(CMSG_DATA(&space.header), fds, fd_count * sizeof(int));
	}
	if (sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return errno == EPIPE ? -ECONNRESET : -errno;
	return 0;
}

int control_receive(int socket, struct control_datagram *datagram, bool want_fds)
{
	union fd_space space;
	struct iovec data = { datagram->bytes, sizeof(datagram->bytes) };
	struct msghdr header = { .msg_iov = &data, .msg_iovlen = 1 };

	if (want_fds) {
		header.msg_control = &space;
		header.msg_controllen = sizeof(space);
	}
	memset(datagram->fds, -1, sizeof(datagram->fds));

	ssize_t len = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (len < 0)
		return -errno;

	const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
	if (rights && rights->cmsg_type == SCM_RIGHTS)
		memcpy(datagram->fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
	datagram->len = (size_t)len;
	if (len && !(header.msg_flags & MSG_TRUNC))
		return 0;
	control_close_fds(datagram);
	return len ? -EMSGSIZE : -ECONNRESET;
}

void control_close_fds(struct control_datagram *datagram)
{
	for (size_t i = 0; i < CONTROL_FDS_MAX; i++) {
		if (datagram->fds[i] >= 0)
			close(datagram->fds[i]);
		datagram->fds[i] = -1;
	}
}

void control_refuse_fds(int socket)
{
	/* Linux has it from 6.16; an older one only discards them. */
	setsockopt(socket, SOL_SOCKET, SO_PASSRIGHTS, &(int){ 0 }, sizeof(int));
}

int control_take_notice(int socket, struct control_datagram *datagram, Control__Notice **notice)
{
	int r;

	do
		r = control_receive(socket, datagram, true);
	while (!r && control_is_doorbell(datagram));
	if (r < 0)
		return r;

	Control__Notice *taken = control__notice__unpack(NULL, datagram->len, datagram->bytes);
	if (!taken)
		r = -EPROTO;
	else if (taken->version != CONTROL_VERSION)
		r = -EPROTONOSUPPORT;
	else if (taken->body_case == CONTROL__NOTICE__BODY_REFUSAL)
		r = taken->refusal->error > 0 ? -taken->refusal->error : -EPROTO;
	if (r < 0) {
		control__notice__free_unpacked(taken, NULL);
		control_close_fds(datagram);
		return r;
	}
	*notice = taken;
	return 0;
}

int control_await(int socket, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, timeout_ms) ? 0
										       : -ETIMEDOUT;
}

/* -ECONNRESET: the daemon has taken it back already. */
static int copy_report(int report, size_t size)
{
	int copy = memfd_create("xport-report", MFD_CLOEXEC);

	if (copy < 0)
		return -errno;
	if (sendfile(copy, report, &(off_t){ 0 }, size) == (ssize_t)size)
		return copy;
	close(copy);
	return -ECONNRESET;
}

static int exchange_query(int socket, const void *query, size_t len, int timeout_ms)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	struct control_datagram datagram;
	Control__Notice *reply;

	request.version = CONTROL_VERSION;
	request.body_case = CONTROL__REQUEST__BODY_QUERY;
	request.query = (ProtobufCBinaryData){ len, (uint8_t *)query };

	int r = control_send(socket, &request.base, NULL, 0);
	if (!r)
		r = control_await(socket, timeout_ms);
	if (!r)
		r = control_take_notice(socket, &datagram, &reply);
	if (r)
		return r;
	if (reply->body_case != CONTROL__NOTICE__BODY_ANSWER)
		r = -EPROTO;
	else
		r = datagram.fds[0] < 0 ? -EMFILE
					: copy_report(datagram.fds[0], reply->answer->size);
	control__notice__free_unpacked(reply, NULL);
	control_close_fds(&datagram);
	return r;
}

int control_query(const char *path, const void *query, size_t len, int timeout_ms)
{
	int socket = control_connect(path);
	if (socket < 0)
		return socket;

	int r = exchange_query(socket, query, len, timeout_ms);
	close(socket);
	return r;
}
