#include "daemon/base/descriptors.h"

#include "daemon/base/util.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

/* Two for each port, at 8 bytes of kernel memory each. */
enum { RESERVED_MAX = 1 << 17 };

static void on_alarm(int signal)
{
}

void close_promptly(int fd)
{
	/* There is one timer for the whole process. */
	static pthread_mutex_t timer_lock = PTHREAD_MUTEX_INITIALIZER;
	const struct timeval tick = timeval_of(MSEC(1));
	sigset_t alarm, usual;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_mutex_lock(&timer_lock);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_RESTART },
		  NULL);
	pthread_sigmask(SIG_UNBLOCK, &alarm, &usual);
	setitimer(ITIMER_REAL, &(struct itimerval){ tick, tick }, NULL);
	close(fd);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	pthread_mutex_unlock(&timer_lock);
}

void descriptors_reserve(void)
{
	AUTO_CLOSE int any = open("/", O_PATH | O_CLOEXEC);
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit))
		close_if_valid(&(int){
			fcntl(any, F_DUPFD_CLOEXEC, (int)MIN(limit.rlim_cur, RESERVED_MAX) - 1) });
}
