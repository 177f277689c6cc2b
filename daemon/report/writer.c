#include "daemon/report/writer.h"

#include "daemon/base/util.h"

#include <errno.h>
#include <sys/mman.h>

static void flush(struct report_writer *out)
{
	ssize_t written = write(out->fd, out->bytes, out->used);

	if (written != (ssize_t)out->used)
		out->error = written < 0 ? -errno : -ENOMEM;
	out->used = 0;
}

static void append(ProtobufCBuffer *buffer, size_t len, const uint8_t *bytes)
{
	struct report_writer *out = CONTAINER_OF(buffer, struct report_writer, buffer);

	for (size_t part; len; len -= part, bytes += part) {
		part = MIN(len, sizeof(out->bytes) - out->used);
		memcpy(out->bytes + out->used, bytes, part);
		out->used += part;
		if (out->used == sizeof(out->bytes))
			flush(out);
	}
}

int report_begin(struct report_writer *out)
{
	out->buffer.append = append;
	out->used = 0;
	out->error = 0;
	out->fd = memfd_create("xport-report", MFD_CLOEXEC);
	return out->fd < 0 ? -errno : 0;
}

int report_end(struct report_writer *out)
{
	flush(out);

	AUTO_CLOSE int fd = take_fd(&out->fd);
	return out->error ?: take_fd(&fd);
}

void report_add(struct report_writer *out, const Report__Report *part)
{
	report__report__pack_to_buffer(part, &out->buffer);
}

uint64_t report_age_ns(const struct report_writer *out, uint64_t then_ns)
{
	if (!then_ns)
		return 0;
	return out->now_ns > then_ns ? out->now_ns - then_ns : 1;
}

struct ip_text report_ip_text(const struct ip *ip)
{
	return ip_is_none(ip) ? (struct ip_text){ "" } : ip_format(ip);
}
