#include "daemon/endpoints/client_socket.h"

#include <errno.h>
#include <sys/socket.h>

int client_socket_receive(int socket, struct control_datagram *datagram)
{
	struct msghdr header = { 0 };
	ssize_t len = recvmsg(socket, &header, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT);

	if (len <= 0)
		return len ? -errno : -ECONNRESET;
	return header.msg_flags & MSG_CTRUNC ? -EPROTO : control_receive(socket, datagram, false);
}

void client_socket_refuse(int socket, int error)
{
	Control__Notice notice = CONTROL__NOTICE__INIT;
	Control__Refusal refusal = CONTROL__REFUSAL__INIT;
	struct control_datagram unread;

	refusal.error = -error;
	notice.version = CONTROL_VERSION;
	notice.body_case = CONTROL__NOTICE__BODY_REFUSAL;
	notice.refusal = &refusal;
	control_send(socket, &notice.base, NULL, 0);
	/* Closing on an unread request would show the client a reset instead of the refusal. */
	shutdown(socket, SHUT_RD);
	client_socket_receive(socket, &unread);
}

void client_socket_end(int socket, struct job_queue *closer)
{
	if (socket >= 0)
		shutdown(socket, SHUT_RDWR);
	job_queue_close_fd(closer, socket);
}
