#include "tests/e2e/harness/harness.h"

#include <dirent.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

enum { COMMAND_MAX = 4096, SIGNALLED = 128 };

#define FORMAT_COMMAND(command, format)                                                            \
	char command[COMMAND_MAX];                                                                 \
	va_list arguments;                                                                         \
	va_start(arguments, format);                                                               \
	vsnprintf(command, sizeof(command), format, arguments);                                    \
	va_end(arguments)

pid_t child_start(void (*body)(void *argument), void *argument)
{
	fflush(NULL);

	pid_t child = fork();
	require(child >= 0, "fork: %m");
	if (child)
		return child;
	body(argument);
	_exit(EXIT_SUCCESS);
}

int child_status(pid_t child)
{
	int status;

	while (waitpid(child, &status, 0) < 0)
		require(errno == EINTR, "waitpid: %m");
	return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status);
}

void child_wait(pid_t child)
{
	expect(child_status(child), 0);
}

void child_kill(pid_t child)
{
	kill(child, SIGKILL);

	int status = child_status(child);
	require(!status || status == SIGNALLED + SIGKILL, "process %d had ended with status %d",
		child, status);
}

void stay_on_one_core(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	expect(sched_setaffinity(0, sizeof(one), &one), 0);
}

void child_pause(pid_t child)
{
	siginfo_t info;

	kill(child, SIGSTOP);
	expect(waitid(P_PID, child, &info, WSTOPPED | WEXITED | WNOWAIT), 0);
}

void child_resume(pid_t child)
{
	expect(kill(child, SIGCONT), 0);
}

bool child_is_running(pid_t child)
{
	siginfo_t info = { 0 };

	expect(waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT), 0);
	return !info.si_pid;
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap: %m");
	return memory;
}

void become_user(uid_t uid)
{
	require(!setgroups(0, NULL) && !setgid(uid) && !setuid(uid), "cannot become %d: %m", uid);
	/* Gives /proc/self back to the process. */
	prctl(PR_SET_DUMPABLE, 1);
}

static void exec_shell(void *command)
{
	execl("/bin/sh", "sh", "-c", command, NULL);
	fail_now("sh: %m");
}

pid_t shell_start(const char *format, ...)
{
	FORMAT_COMMAND(command, format);
	return child_start(exec_shell, command);
}

int shell_status(const char *format, ...)
{
	FORMAT_COMMAND(command, format);
	return child_status(child_start(exec_shell, command));
}

char *shell(const char *format, ...)
{
	FORMAT_COMMAND(command, format);
	AUTO_FREE char *output = NULL;
	size_t cap = 0;
	FILE *pipe = popen(command, "re");

	require(pipe, "popen: %m");
	const char *said = getdelim(&output, &cap, '\0', pipe) > 0 ? output : "";
	require(pclose(pipe) == 0, "`%s` failed: %s", command, said);
	return text("%s", said);
}

/* Returns what follows "@field:" in the process's status, or "" if the process is gone. */
static const char *status_field(pid_t pid, const char *field)
{
	static _Thread_local char line[256];
	size_t len = strlen(field);
	bool found = false;

	snprintf(line, sizeof(line), "/proc/%d/status", pid);

	FILE *status = fopen(line, "re");
	if (!status)
		return "";
	while (!found && fgets(line, sizeof(line), status))
		found = !strncmp(line, field, len) && line[len] == ':';
	fclose(status);
	return found ? line + len + 2 : "";
}

uint64_t process_status(pid_t pid, const char *field)
{
	const char *value = status_field(pid, field);

	require(*value, "process %d has no %s", pid, field);
	return strtoull(value, NULL, 10);
}

bool process_is_asleep(pid_t pid)
{
	return *status_field(pid, "State") == 'S';
}

bool process_is_stopped(pid_t pid)
{
	return *status_field(pid, "State") == 'T';
}

size_t process_children(pid_t parent, pid_t *children, size_t cap)
{
	DIR *processes = opendir("/proc");
	size_t count = 0;

	require(processes, "/proc: %m");
	for (const struct dirent *entry; count < cap && (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid && strtol(status_field(pid, "PPid"), NULL, 10) == parent)
			children[count++] = pid;
	}
	closedir(processes);
	return count;
}

size_t process_fd_count(pid_t pid)
{
	DIR *fds = opendir(text("/proc/%d/fd", pid));
	size_t count = 0;

	require(fds, "descriptors of process %d: %m", pid);
	for (const struct dirent *entry; (entry = readdir(fds));)
		count += entry->d_name[0] != '.';
	closedir(fds);
	return count;
}

uint64_t process_cpu_ns(pid_t pid)
{
	struct timespec used;
	clockid_t clock;

	expect(clock_getcpuclockid(pid, &clock), 0);
	expect(clock_gettime(clock, &used), 0);
	return SEC(used.tv_sec) + used.tv_nsec;
}

bool process_rests(pid_t pid)
{
	uint64_t cpu_ns = process_cpu_ns(pid);
	uint64_t wakeups = process_status(pid, "voluntary_ctxt_switches");

	sleep_ms(500);
	return process_is_asleep(pid) && process_cpu_ns(pid) - cpu_ns < MSEC(2) &&
	       process_status(pid, "voluntary_ctxt_switches") - wakeups <= 2;
}

size_t process_memfd_count(pid_t pid)
{
	return strtoul(shell("awk '/memfd:/ && !seen[$5]++' /proc/%d/maps | wc -l", pid), NULL, 10);
}
