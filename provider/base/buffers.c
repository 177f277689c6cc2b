#include "provider/base/buffers.h"

size_t buffers_slice(const struct buffers *buffers, size_t offset, size_t len,
		     struct iovec slice[IOV_LIMIT])
{
	size_t count = 0;

	for (size_t i = 0; i < buffers->count && len; i++) {
		const struct iovec *part = &buffers->parts[i];
		size_t skipped = MIN(offset, part->iov_len);
		size_t taken = MIN(len, part->iov_len - skipped);

		if (taken)
			slice[count++] = (struct iovec){ (char *)part->iov_base + skipped, taken };
		offset -= skipped;
		len -= taken;
	}
	return count;
}

SLOW_PATH void buffers_scatter_parts(const struct buffers *buffers, size_t offset, const void *from,
				     size_t len)
{
	struct iovec slice[IOV_LIMIT];
	size_t count = buffers_slice(buffers, offset, len, slice);

	for (size_t i = 0; i < count; i++) {
		memcpy(slice[i].iov_base, from, slice[i].iov_len);
		from = (const char *)from + slice[i].iov_len;
	}
}

void buffers_gather(const struct buffers *buffers, void *to)
{
	for (size_t i = 0; i < buffers->count; i++)
		if (buffers->parts[i].iov_len)
			to = mempcpy(to, buffers->parts[i].iov_base, buffers->parts[i].iov_len);
}
