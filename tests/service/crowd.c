/* usage: crowd THOUSANDS COMMAND
 *
 * Opens so many thousand endpoints, each thousand as a user of its own, and prints how long that
 * takes. Each sends itself a message, which must still be there once COMMAND has run. */
#include "proto/control.h"
#include "shm/clock.h"
#include "tests/e2e/harness/harness.h"

#include <sys/resource.h>
#include <sys/stat.h>

enum { GROUP = 1000, GROUPS_MAX = 30, FIRST_PORT = 2000, FIRST_UID = 61001 };

static void hold_endpoints(void *argument)
{
	static struct xport *endpoints[GROUP];
	int group = *(int *)argument, word;
	uint64_t began_ns = clock_now_ns();
	struct xport_addr self;
	struct rlimit limit;
	struct stat socket;

	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	expect(stat(control_socket_path(), &socket), 0);
	expect(setgid(socket.st_gid) || setuid((uid_t)(FIRST_UID + group)), 0);
	for (int i = 0; i < GROUP; i++)
		expect(xport_open(&endpoints[i], (uint16_t)(FIRST_PORT + group * GROUP + i), NULL),
		       0);
	printf("thousand %d: %lu us for each attach\n", group + 1,
	       (clock_now_ns() - began_ns) / GROUP / 1000);
	fflush(stdout);
	for (int i = 0; i < GROUP; i++) {
		expect(xport_addr_parse(&self, text("local:%d", FIRST_PORT + group * GROUP + i)),
		       0);
		expect(xport_send(endpoints[i], &self, &i, sizeof(i), PATIENCE_MS), 0);
	}
	raise(SIGSTOP);
	for (int i = 0; i < GROUP; i++) {
		expect(xport_recv(endpoints[i], NULL, &word, sizeof(word), PATIENCE_MS),
		       sizeof(word));
		expect(word, i);
	}
}

int main(int argc, char **argv)
{
	int groups = argc == 3 ? (int)strtol(argv[1], NULL, 10) : 0;
	pid_t children[GROUPS_MAX];

	require(groups > 0 && groups <= GROUPS_MAX, "usage: crowd THOUSANDS COMMAND");
	for (int i = 0; i < groups; i++) {
		children[i] = child_start(hold_endpoints, &i);
		eventually(process_is_stopped(children[i]) || !child_is_running(children[i]));
	}
	expect(shell_status("%s", argv[2]), 0);
	for (int i = 0; i < groups; i++) {
		child_resume(children[i]);
		child_wait(children[i]);
	}
	return 0;
}
