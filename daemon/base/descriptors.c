#include "daemon/base/descriptors.h"

#include "daemon/base/util.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

/* Two for each port, at 8 bytes of kernel memory each. */
enum { RESERVED_MAX = 1 << 17 };

static void on_tick(int signal)
{
}

void close_promptly(int fd)
{
	const struct timespec period = { .tv_nsec = (long)MSEC(1) };
	struct sigevent to_this_thread = { .sigev_notify = SIGEV_THREAD_ID,
					   .sigev_signo = SIGRTMIN };
	sigset_t tick;
	timer_t timer;

	sigemptyset(&tick);
	sigaddset(&tick, SIGRTMIN);
	sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = on_tick, .sa_flags = SA_RESTART },
		  NULL);
	pthread_sigmask(SIG_UNBLOCK, &tick, NULL);
	to_this_thread._sigev_un._tid = (pid_t)syscall(SYS_gettid);

	bool is_timed = !timer_create(CLOCK_MONOTONIC, &to_this_thread, &timer);
	if (is_timed)
		timer_settime(timer, 0, &(struct itimerspec){ period, period }, NULL);
	close_if_valid(&fd);
	if (is_timed)
		timer_delete(timer);
}

void descriptors_reserve(void)
{
	AUTO_CLOSE int any = open("/", O_PATH | O_CLOEXEC);
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit))
		close_if_valid(&(int){
			fcntl(any, F_DUPFD_CLOEXEC, (int)MIN(limit.rlim_cur, RESERVED_MAX) - 1) });
}
