/* A byte stream is a call whose messages are its pieces. An empty one ends it, and the receiver
 * answers that as it answered the greeting: with an empty message once all is written, or at any
 * time with the reason why it cannot be. */
#include "ctl/commands/address.h"
#include "ctl/commands/call.h"
#include "ctl/commands/command.h"
#include "ctl/output/progress.h"
#include "ctl/output/terminal.h"
#include "ctl/output/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE_MAX = 64 * 1024, REASON_TIMEOUT_MS = 250 };

static const struct service stream_service = { "xportctl stream 1", "xportctl recv" };

struct transfer {
	struct call call;
	struct progress progress;
	int fd;
	int file_error; /* an errno */
	char reason[CALL_REASON_MAX + 1];
};

/* Returns 0 once the receiver has written everything, or -ECANCELED if it gave a reason not to. */
static int await_answer(struct transfer *transfer, int timeout_ms)
{
	ssize_t len = call_receive(&transfer->call, transfer->reason, CALL_REASON_MAX, timeout_ms);

	return len > 0 ? -ECANCELED : (int)len;
}

/* The news that the receiver has left can overtake its reason. */
static bool left_a_reason(struct transfer *transfer)
{
	int r;

	do
		r = await_answer(transfer, REASON_TIMEOUT_MS);
	while (r == -ECONNRESET);
	return r == -ECANCELED;
}

/* While the input has nothing to give, it looks now and then whether the receiver is there. */
static int await_input(struct transfer *transfer)
{
	while (poll(&(struct pollfd){ transfer->fd, POLLIN, 0 }, 1, PROGRESS_EVERY_MS) <= 0) {
		int r = await_answer(transfer, 0);

		if (r != -EAGAIN)
			return r ?: -EPROTO;
		progress_add(&transfer->progress, 0);
	}
	return 0;
}

/* Reads straight into the flow's queue. Returns 1 while there may be more, or 0 after the end. */
static int send_piece(struct transfer *transfer)
{
	struct call *call = &transfer->call;
	void *piece;

	int r = await_input(transfer);
	if (!r)
		r = xport_reserve(call->ep, &call->peer, PIECE_MAX, &piece, -1);
	if (r)
		return r;

	ssize_t len = read(transfer->fd, piece, PIECE_MAX);
	if (len < 0) {
		transfer->file_error = errno == EAGAIN || errno == EINTR ? 0 : errno;
		xport_cancel(call->ep);
		return transfer->file_error ? -EIO : 1;
	}
	progress_add(&transfer->progress, len);
	return xport_commit(call->ep, len) ?: len > 0;
}

static int send_stream(struct transfer *transfer, const char *name)
{
	int r;

	do
		r = send_piece(transfer);
	while (r > 0);
	if (!r)
		r = await_answer(transfer, -1);
	if (r == -ECONNRESET && left_a_reason(transfer))
		r = -ECANCELED;
	progress_finish(&transfer->progress);
	if (transfer->file_error)
		return fail(EXIT_FAILED, "%s: %s", name, strerror(transfer->file_error));
	if (r == -ECANCELED)
		return fail(EXIT_FAILED, "%s gave up: %s", transfer->call.peer_text,
			    transfer->reason);
	return r ? call_fail(&transfer->call, r) : EXIT_OK;
}

static int dial_and_send(const struct invocation *invocation, int fd, const char *name)
{
	struct transfer transfer = { .fd = fd };
	struct xport_addr to;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return fail(EXIT_FAILED, "%s: %s", name, strerror(errno));
	if (S_ISDIR(status.st_mode))
		return fail(EXIT_FAILED, "%s: %s", name, strerror(EISDIR));

	int code =
		resolve(&to, invocation->operands[0], 0)
			?: call_dial(&transfer.call, &to, &stream_service, invocation->timeout_ns);
	if (code)
		return code;
	transfer.progress = progress_start(!invocation->quiet && !isatty(fd),
					   S_ISREG(status.st_mode) ? status.st_size : 0);
	code = send_stream(&transfer, name);
	xport_close(transfer.call.ep);
	return code;
}

int run_send(const struct invocation *invocation)
{
	const char *path = invocation->operands[1];

	if (!path || !strcmp(path, "-"))
		return dial_and_send(invocation, STDIN_FILENO, "standard input");

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	int code = dial_and_send(invocation, fd, path);
	if (fd >= 0)
		close(fd);
	return code;
}

/* Returns 0 or an errno. */
static int write_all(int fd, const char *bytes, size_t len)
{
	while (len) {
		ssize_t written = write(fd, bytes, len);

		if (written >= 0) {
			bytes += written;
			len -= written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1);
		} else if (errno != EINTR) {
			return errno;
		}
	}
	return 0;
}

/* The first to greet becomes the sender. */
static int answer_greeting(struct transfer *transfer, const struct xport_addr *from)
{
	static const char busy[] = "it is busy with another stream";
	struct call *call = &transfer->call;

	if (call->peer.port) {
		xport_send(call->ep, from, busy, strlen(busy), 0);
		return 0;
	}
	call_set_peer(call, from);
	transfer->progress = progress_start(transfer->progress.shown, 0);
	return xport_send(call->ep, from, "", 0, -1);
}

/* Writes straight from the flow's queue. Returns 1 while there is more, or 0 after the end. */
static int receive_piece(struct transfer *transfer)
{
	struct call *call = &transfer->call;
	struct xport_addr from;
	const void *piece;

	ssize_t len = xport_view(call->ep, &from, &piece, -1);
	if (len == -ENOMSG)
		return call_take_events(call) ?: 1;
	if (len == -ECONNRESET && !call->peer.port)
		return 1; /* the daemon lost its state, but nothing of ours */
	if (len < 0)
		return (int)len;
	if (!call_is_peer(call, &from)) {
		bool greets = is_greeting(&stream_service, piece, len);

		xport_release(call->ep);
		return greets ? answer_greeting(transfer, &from) ?: 1 : 1;
	}
	/* Some file systems tell of a failed write only when the file is closed. */
	if (len)
		transfer->file_error = write_all(transfer->fd, piece, len);
	else if (close(dup(transfer->fd)) < 0)
		transfer->file_error = errno;
	xport_release(call->ep);
	progress_add(&transfer->progress, len);
	return transfer->file_error ? -EIO : len > 0;
}

static int receive_stream(struct transfer *transfer)
{
	struct call *call = &transfer->call;
	int r;

	do
		r = receive_piece(transfer);
	while (r > 0);
	progress_finish(&transfer->progress);
	if (r && !transfer->file_error) {
		call_fail(call, r);
		return fail(EXIT_FAILED,
			    "the stream is incomplete: it broke off after %" PRIu64 " bytes",
			    transfer->progress.bytes);
	}
	if (r)
		snprintf(transfer->reason, sizeof(transfer->reason), "cannot write the stream: %s",
			 strerror(transfer->file_error));
	xport_send(call->ep, &call->peer, transfer->reason, strlen(transfer->reason), -1);
	return r ? fail(EXIT_FAILED, "%s", transfer->reason) : EXIT_OK;
}

int run_recv(const struct invocation *invocation)
{
	struct transfer transfer = { .fd = STDOUT_FILENO };
	uint16_t port;

	int code =
		resolve_port(&port, invocation->operands[0]) ?: call_listen(&transfer.call, port);
	if (code)
		return code;
	signal(SIGPIPE, SIG_IGN);
	transfer.progress = progress_start(!invocation->quiet && !isatty(transfer.fd), 0);
	code = receive_stream(&transfer);
	xport_close(transfer.call.ep);
	return code;
}
