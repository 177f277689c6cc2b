/* What each errno means when it comes from xport. */
#include "libclient/xport.h"

#include <errno.h>
#include <string.h>

static const char *const meanings[] = {
	[0] = "success",
	[E2BIG] = "the allow list has over 128 entries",
	[EACCES] =
		("not allowed, by xportd (control.group, control.mode), the other endpoint's allow "
		 "list, or the user in the address"),
	[EADDRINUSE] = "the port or topic is in use",
	[EAGAIN] = "timed out, or would have to wait",
	[EBUSY] = "a reservation or view is outstanding",
	[ECHILD] = "the endpoint belongs to the parent process",
	[ECONNREFUSED] = "nobody bound the port within the connect timeout",
	[ECONNRESET] = "the other endpoint went away, or a node lost its state",
	[EDQUOT] = "over the memory allowed by quota.memory or shm.pool_max",
	[EHOSTUNREACH] = "the node is silent or has another key, or this one has no key",
	[EINTR] = "interrupted by xport_interrupt()",
	[EINVAL] = "invalid argument or malformed address",
	[EMSGSIZE] = ("the message is too large for the buffer, the receiver's limit or xport, or "
		      "is over a quarter of its feed's log_bytes"),
	[ENAMETOOLONG] = "the control socket's path is too long",
	[ENETDOWN] = "no other node can reach this one: it has no key, or no usable address",
	[ENFILE] = "xportd has run out of file descriptors",
	[ENOENT] = "xportd is not running at the control socket",
	[ENOMSG] = "an event is waiting",
	[ENOSPC] = "the buffer is too small for the text",
	[ENOTCONN] = "the endpoint does not publish or subscribe to that feed",
	[ENXIO] = "the host name does not resolve",
	[EOVERFLOW] = "the subscriber fell behind, and has missed messages",
	[EPERM] = "the port is root's, or reserved by control.reserved_ports",
	[EPROTO] = "the other side broke the protocol",
	[EPROTONOSUPPORT] = "xportd and this library are of different versions",
	[ESRCH] = "no user, group or service has that name",
	[ETIMEDOUT] = "xportd did not answer",
	[ETOOMANYREFS] =
		("over the flows allowed by quota.flows, or 32768 flows or 16384 feeds for "
		 "one endpoint"),
	[EUSERS] = "over the endpoints allowed by quota.endpoints",
};

const char *xport_strerror(int error)
{
	unsigned number = error < 0 ? -(unsigned)error : (unsigned)error;

	if (number < sizeof(meanings) / sizeof(*meanings) && meanings[number])
		return meanings[number];

	/* The text of a known number is static, and is not copied to the buffer. */
	char unknown[32];
	const char *text = strerror_r((int)number, unknown, sizeof(unknown));
	return text != unknown ? text : "unknown error";
}
