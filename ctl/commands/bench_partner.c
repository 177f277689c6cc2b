#include "ctl/commands/bench.h"
#include "ctl/commands/command.h"
#include "ctl/output/terminal.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

const struct service bench_service = { "xportctl bench 1", "xportctl bench --listen" };

/* Waits only briefly for room, so that a caller that has stopped cannot hold up the rest. */
static void answer(struct call *call, const struct xport_addr *to, const char *message, size_t len)
{
	enum { ROOM_MS = 1000 };

	if (len && *message == BENCH_ECHO)
		xport_send(call->ep, to, message, len, ROOM_MS);
	else if (is_greeting(&bench_service, message, len))
		xport_send(call->ep, to, "", 0, ROOM_MS);
}

static int serve(struct call *call)
{
	size_t cap = CALL_REASON_MAX;
	char *buf = allocated(malloc(cap));
	ssize_t r;

	do {
		struct xport_addr from;

		r = xport_recv(call->ep, &from, buf, cap, -1);
		if (r >= 0) {
			if (!r || *buf != BENCH_DISCARD)
				answer(call, &from, buf, r);
		} else if (r == -ENOMSG) {
			r = call_take_events(call);
		} else if (r == -EMSGSIZE) {
			free(buf);
			buf = allocated(malloc(cap *= 2));
			r = 0;
		}
	} while (r >= 0 || r == -ECONNRESET);
	free(buf);
	xport_close(call->ep);
	return fail(EXIT_FAILED, "cannot receive: %s", xport_strerror((int)r));
}

int bench_serve(uint16_t port)
{
	struct call call;

	int code = call_listen(&call, port);
	if (code)
		return code;
	say(TINT_NONE, "answering `xportctl bench` on port %u until interrupted", port);
	fflush(stdout);
	return serve(&call);
}

static int be_partner(pid_t parent, int address_pipe)
{
	struct xport_addr self;
	struct call call;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		return EXIT_FAILED;

	int code = call_listen(&call, 0);
	if (code)
		return code;
	if (xport_addr_self(call.ep, &self) < 0 ||
	    write(address_pipe, &self, sizeof(self)) != sizeof(self))
		return EXIT_FAILED;
	return serve(&call);
}

int bench_start_partner(struct xport_addr *addr, pid_t *pid)
{
	pid_t parent = getpid();
	int ends[2], status = 0;

	if (pipe(ends) < 0 || (*pid = fork()) < 0)
		return fail(EXIT_FAILED, "cannot start a second process: %s", strerror(errno));
	if (!*pid)
		_exit(be_partner(parent, ends[1]));
	close(ends[1]);

	bool started = read(ends[0], addr, sizeof(*addr)) == sizeof(*addr);
	close(ends[0]);
	if (started)
		return EXIT_OK;
	waitpid(*pid, &status, 0);
	return WEXITSTATUS(status) ?: EXIT_FAILED;
}

void bench_stop_partner(pid_t pid)
{
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}
