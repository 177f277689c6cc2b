#include "provider/resources/eq.h"

#include "provider/base/unsupported.h"
#include "provider/base/util.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

struct event {
	struct event *prev, *next;
	uint32_t type;
	size_t len;
	uint8_t bytes[];
};

struct eq {
	struct fid_eq fid;
	pthread_mutex_t mutex;
	struct event *events;
	int fd; /* a semaphore that counts them */
};

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *buf, size_t cap, uint64_t flags)
{
	struct eq *eq = CONTAINER(fid, struct eq, fid);
	eventfd_t ignored;

	pthread_mutex_lock(&eq->mutex);
	struct event *event = eq->events;
	ssize_t r = !event ? -FI_EAGAIN : event->len > cap ? -FI_ETOOSMALL : (ssize_t)event->len;
	if (r >= 0) {
		*type = event->type;
		memcpy(buf, event->bytes, event->len);
	}
	if (r >= 0 && !(flags & FI_PEEK)) {
		DL_DELETE(eq->events, event);
		free(event);
		eventfd_read(eq->fd, &ignored);
	}
	pthread_mutex_unlock(&eq->mutex);
	return r;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *error, uint64_t flags)
{
	return -FI_EAGAIN;
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t type, const void *buf, size_t len,
			uint64_t flags)
{
	struct eq *eq = CONTAINER(fid, struct eq, fid);
	struct event *event = malloc(sizeof(*event) + len);

	if (!event)
		return -FI_ENOMEM;
	*event = (struct event){ .type = type, .len = len };
	memcpy(event->bytes, buf, len);
	pthread_mutex_lock(&eq->mutex);
	DL_APPEND(eq->events, event);
	eventfd_write(eq->fd, 1);
	pthread_mutex_unlock(&eq->mutex);
	return (ssize_t)len;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *type, void *buf, size_t cap, int timeout_ms,
			uint64_t flags)
{
	struct pollfd readable = { CONTAINER(fid, struct eq, fid)->fd, POLLIN };
	uint64_t deadline_us = deadline_after(timeout_ms);
	ssize_t r;

	while ((r = eq_read(fid, type, buf, cap, flags)) == -FI_EAGAIN && now_us() < deadline_us)
		poll(&readable, 1, timeout_until(deadline_us));
	return r;
}

int eq_try_wait(struct fid *fid)
{
	struct pollfd readable = { CONTAINER(fid, struct eq, fid.fid)->fd, POLLIN };

	return poll(&readable, 1, 0) ? -FI_EAGAIN : 0;
}

static const char *eq_strerror(struct fid_eq *fid, int error, const void *data, char *text,
			       size_t cap)
{
	return fi_strerror(error);
}

static int eq_control(struct fid *fid, int command, void *argument)
{
	if (command == FI_GETWAIT)
		*(int *)argument = CONTAINER(fid, struct eq, fid.fid)->fd;
	else if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)argument = FI_WAIT_FD;
	else
		return -FI_ENOSYS;
	return 0;
}

static int eq_close(struct fid *fid)
{
	struct eq *eq = CONTAINER(fid, struct eq, fid.fid);
	struct event *event, *next;

	DL_FOREACH_SAFE(eq->events, event, next)
		free(event);
	close(eq->fd);
	pthread_mutex_destroy(&eq->mutex);
	free(eq);
	return 0;
}

static struct fi_ops fid_ops = { sizeof(fid_ops), eq_close, UNSUPPORTED, eq_control, UNSUPPORTED };

static struct fi_ops_eq eq_ops = {
	.size = sizeof(eq_ops),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid, void *context)
{
	if (!attr)
		return -FI_EINVAL;
	if (attr->wait_obj != FI_WAIT_NONE && attr->wait_obj != FI_WAIT_UNSPEC &&
	    attr->wait_obj != FI_WAIT_FD && attr->wait_obj != FI_WAIT_YIELD)
		return -FI_ENOSYS;

	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
	if (fd < 0)
		return -errno;

	struct eq *eq = malloc(sizeof(*eq));
	if (!eq) {
		close(fd);
		return -FI_ENOMEM;
	}
	*eq = (struct eq){ .fid = { { FI_CLASS_EQ, context, &fid_ops }, &eq_ops },
			   .mutex = PTHREAD_MUTEX_INITIALIZER,
			   .fd = fd };
	*fid = &eq->fid;
	return 0;
}
