#include "provider/resources/progress.h"

#include <errno.h>
#include <sched.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <utlist.h>

void progress_init(struct progress *progress, bool needs_lock)
{
	*progress = (struct progress){ .needs_lock = needs_lock,
				       .epoll = -1,
				       .mutex = PTHREAD_MUTEX_INITIALIZER };
}

void progress_destroy(struct progress *progress)
{
	if (progress->epoll >= 0)
		close(progress->epoll);
	pthread_mutex_destroy(&progress->mutex);
}

SLOW_PATH void progress_lock_mutex(struct progress *progress)
{
	if (!pthread_mutex_trylock(&progress->mutex))
		return;
	progress->contenders++;
	pthread_mutex_lock(&progress->mutex);
	progress->contenders--;
}

void progress_count_user(struct progress *progress, int change)
{
	progress_lock(progress);
	progress->users += change;
	progress_unlock(progress);
}

static int watch(int epoll, const struct poll_source *source)
{
	int fd = xport_fd(source->xport);

	if (fd < 0)
		return fd;
	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN })
		       ? -errno
		       : 0;
}

int progress_add(struct progress *progress, struct poll_source *source)
{
	int r = progress->epoll < 0 ? 0 : watch(progress->epoll, source);

	if (!r)
		LL_PREPEND(progress->sources, source);
	return r;
}

void progress_remove(struct progress *progress, struct poll_source *source)
{
	if (progress->epoll >= 0)
		epoll_ctl(progress->epoll, EPOLL_CTL_DEL, xport_fd(source->xport), NULL);
	LL_DELETE(progress->sources, source);
}

/* Returns whether a message came meanwhile. */
SLOW_PATH static bool give_way(struct progress *progress)
{
	/* A mutex is not fair: a thread that polls would take it back before any other woke. */
	if (progress->contenders) {
		progress_unlock(progress);
		sched_yield();
		progress_lock(progress);
		return false;
	}
	return progress->sources && xport_yield(progress->sources->xport) > 0;
}

bool progress_poll(struct progress *progress)
{
	struct poll_source *source;
	bool is_busy = false;

	LL_FOREACH(progress->sources, source)
		is_busy |= source->poll(source);
	return is_busy;
}

bool progress_spin(struct progress *progress)
{
	bool is_busy = progress_poll(progress);

	/* One empty poll is how a busy program finds that it has taken everything. */
	if (!is_busy && progress->empty_polls++ && give_way(progress))
		is_busy = progress_poll(progress);
	if (is_busy)
		progress_note_result(progress);
	return is_busy;
}

int progress_fd(struct progress *progress)
{
	const struct poll_source *source;

	if (progress->epoll >= 0)
		return progress->epoll;

	int epoll = epoll_create1(EPOLL_CLOEXEC);
	if (epoll < 0)
		return -errno;
	LL_FOREACH(progress->sources, source) {
		int r = watch(epoll, source);
		if (r < 0) {
			close(epoll);
			return r;
		}
	}
	progress->epoll = epoll;
	return epoll;
}
