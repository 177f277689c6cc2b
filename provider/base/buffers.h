/* A caller's scatter-gather list, seen as one run of bytes. */
#pragma once

#include "provider/base/util.h"

#include <string.h>
#include <sys/uio.h>

enum { IOV_LIMIT = 4 };

struct buffers {
	size_t count, size;
	struct iovec parts[IOV_LIMIT];
};

/* A load waits if it spans two recent stores, as one of a whole struct would. So on the paths of
 * small messages, structs are copied a field at a time. */
static inline void iovec_copy(struct iovec *to, const struct iovec *from)
{
	to->iov_base = from->iov_base;
	to->iov_len = from->iov_len;
}

static inline void buffers_set_one(struct buffers *buffers, const void *base, size_t len)
{
	buffers->count = 1;
	buffers->size = len;
	buffers->parts[0] = (struct iovec){ (void *)base, len };
}

/* Returns false if there are too many parts. */
static inline bool buffers_set(struct buffers *buffers, const struct iovec *parts, size_t count)
{
	if (count > IOV_LIMIT)
		return false;
	buffers->count = count;
	buffers->size = 0;
	for (size_t i = 0; i < count; i++) {
		iovec_copy(&buffers->parts[i], &parts[i]);
		buffers->size += parts[i].iov_len;
	}
	return true;
}

static inline void buffers_copy(struct buffers *to, const struct buffers *from)
{
	if (likely(from->count == 1))
		buffers_set_one(to, from->parts[0].iov_base, from->size);
	else
		buffers_set(to, from->parts, from->count);
}

/* Lists the @len bytes at @offset in @slice, and returns how many parts that takes. */
size_t buffers_slice(const struct buffers *buffers, size_t offset, size_t len,
		     struct iovec slice[IOV_LIMIT]);
void buffers_scatter_parts(const struct buffers *buffers, size_t offset, const void *from,
			   size_t len);
/* Copies all of them to @to. */
void buffers_gather(const struct buffers *buffers, void *to);

/* Copies @len bytes into the buffers, at @offset. */
static inline void buffers_scatter(const struct buffers *buffers, size_t offset, const void *from,
				   size_t len)
{
	if (unlikely(buffers->count != 1 || !len)) {
		buffers_scatter_parts(buffers, offset, from, len);
		return;
	}

	char *to = (char *)buffers->parts[0].iov_base + offset;
	/* The commonest lengths are not worth a call. */
	if (len >= 8 && len <= 16) {
		memcpy(to, from, 8);
		memcpy(to + len - 8, (const char *)from + len - 8, 8);
	} else {
		memcpy(to, from, len);
	}
}
