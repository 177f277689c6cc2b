#include "tests/e2e/harness/harness.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

enum { EXIT_SKIPPED = 77, DEFAULT_SECONDS = 180 };

static Suite *suite;
static pid_t supervisor;

uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (SEC(now.tv_sec) + now.tv_nsec) / MSEC(1);
}

void sleep_ms(unsigned ms)
{
	struct timespec left = { ms / 1000, (long)MSEC(ms % 1000) };

	while (nanosleep(&left, &left) < 0)
		;
}

char *text(const char *format, ...)
{
	static struct kept {
		struct kept *next;
		char *words;
	} * _Atomic newest;
	struct kept *kept = malloc(sizeof(*kept));
	va_list arguments;

	va_start(arguments, format);
	if (!kept || vasprintf(&kept->words, format, arguments) < 0)
		abort();
	va_end(arguments);
	kept->next = atomic_exchange(&newest, kept);
	return kept->words;
}

uint64_t number_from_env(const char *name, uint64_t fallback)
{
	const char *value = getenv(name);

	return value ? strtoull(value, NULL, 0) : fallback;
}

void harness_fail(const char *file, int line, const char *format, ...)
{
	char message[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	fprintf(stderr, "%s:%d: process %d: %s\n", file, line, getpid(), message);
	if (supervisor)
		kill(supervisor, SIGUSR1);
	_exit(EXIT_FAILURE);
}

static const char *describe(int64_t result)
{
	const char *name = result < 0 && result > INT_MIN ? strerrorname_np((int)-result) : NULL;

	return name ? text("-%s", name) : text("%" PRId64, result);
}

void harness_expect(const char *file, int line, const char *call, int64_t got, int64_t wanted)
{
	if (got != wanted)
		harness_fail(file, line, "%s gave %s, not %s", call, describe(got),
			     describe(wanted));
}

void harness_allow(unsigned seconds)
{
	signal(SIGALRM, SIG_DFL);
	alarm(seconds * (unsigned)number_from_env("CK_TIMEOUT_MULTIPLIER", 1));
}

void harness_need(bool is_there, const char *what)
{
	if (is_there)
		return;
	printf("skipped: needs %s\n", what);
	exit(EXIT_SKIPPED);
}

void harness_need_root(void)
{
	harness_need(geteuid() == 0, "root");
}

/* Returns why the test failed, or NULL. */
static const char *await_verdict(pid_t test, const sigset_t *signals)
{
	for (;;) {
		int status, caught = sigwaitinfo(signals, NULL);

		if (caught == SIGUSR1)
			return "failed: see above";
		if (caught == SIGTERM || caught == SIGINT)
			return "interrupted";
		for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
			if (ended != test)
				continue;
			if (WIFEXITED(status))
				return WEXITSTATUS(status) ? "failed: see above" : NULL;
			return WTERMSIG(status) == SIGALRM ? "timed out"
							   : strsignal(WTERMSIG(status));
		}
	}
}

/* Orphans come to the supervisor, so there this reaches every descendant. */
static void kill_descendants(void)
{
	pid_t child;

	while (process_children(getpid(), &child, 1)) {
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
	}
}

static _Noreturn void supervise(pid_t test, const sigset_t *signals, const char *folder)
{
	const char *failure = await_verdict(test, signals);

	supervisor = 0;
	kill_descendants();
	if (!failure && shell_status("grep -qsE 'Sanitizer|runtime error' *.log sanitizer.*") == 0)
		failure = "a sanitizer reported a fault";
	if (failure)
		shell_status("tail -vn 40 *.log >&2 2>&-; head -vn 80 sanitizer.* >&2 2>&-");
	shell("find . -maxdepth 1 -name '*.cgroup' -printf '%%l\\0' | xargs -0r rmdir; rm -rf '%s'",
	      folder);
	ck_assert_msg(!failure, "%s", failure);
	_exit(EXIT_SUCCESS);
}

/* A keeper has no standard error, so reports must go to a file. */
static void collect_reports(const char *variable, const char *folder)
{
	const char *options = getenv(variable);

	setenv(variable, text("%s:log_path=%s/sanitizer", options ? options : "", folder), 1);
}

/* Returns in a new process, which runs the test. The caller stays behind to clean up. */
static void begin_test(void)
{
	char *folder = text("%s/xport-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	sigset_t signals, before;

	ck_assert(mkdtemp(folder) && chmod(folder, 0755) == 0 && chdir(folder) == 0);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigprocmask(SIG_BLOCK, &signals, &before);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	supervisor = getpid();

	pid_t test = fork();
	ck_assert_int_ge(test, 0);
	if (test)
		supervise(test, &signals, folder);
	signal(SIGTERM, SIG_DFL);
	signal(SIGINT, SIG_DFL);
	sigprocmask(SIG_SETMASK, &before, NULL);
	collect_reports("ASAN_OPTIONS", folder);
	collect_reports("UBSAN_OPTIONS", folder);
	setenv("XPORT_SOCKET", text("%s/absent.sock", folder), 1);
	harness_allow(DEFAULT_SECONDS);
}

/* The children go first, or they might take this process's exit for a fault. */
static void end_test(void)
{
	nodes_finish();
	kill_descendants();
	/* Check would go on to report the duration, and fail any test of over 2^31 us. */
	exit(EXIT_SUCCESS);
}

void harness_add_loop(const TTest *test, int count)
{
	TCase *alone = tcase_create(test->name);

	if (!suite)
		suite = suite_create(program_invocation_short_name);
	tcase_set_timeout(alone, 0);
	tcase_add_checked_fixture(alone, begin_test, end_test);
	tcase_add_loop_test(alone, test, 0, count);
	suite_add_tcase(suite, alone);
}

void harness_add(const TTest *test)
{
	harness_add_loop(test, 1);
}

int harness_run(int argc, char **argv)
{
	SRunner *runner = srunner_create(suite);

	setenv("PATH", text("%s:%s:/usr/sbin:/sbin", PROGRAM_FOLDERS, getenv("PATH")), 1);
	/* Or a daemon would take the test runner's service manager for its own. */
	unsetenv("NOTIFY_SOCKET");
	srunner_set_fork_status(runner, CK_FORK);
	srunner_run(runner, NULL, argc > 1 ? argv[1] : NULL, CK_ENV);

	bool passed = srunner_ntests_run(runner) && !srunner_ntests_failed(runner);
	srunner_free(runner);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
