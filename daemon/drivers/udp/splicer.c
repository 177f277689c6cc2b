#include "daemon/drivers/udp/splicer.h"
#include "daemon/util.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#define SLOTS_BYTES ((size_t)SPLICER_SLOTS * SPLICER_SLOT_BYTES)
#define HUGE_PAGE_BYTES MIB(2)
#define MAPPING_BYTES (SLOTS_BYTES + HUGE_PAGE_BYTES)
/* New pages cost as much as some dozens of runs, so they are not sought more often than this. */
#define RENEW_EVERY_NS SEC(1)

bool splicer_suits_kernel(void)
{
	struct utsname system;

	return !uname(&system) && strverscmp(system.release, "6.5") >= 0;
}

static void close_pipe(struct splicer *splicer)
{
	if (splicer->has_pipe) {
		close(splicer->pipe[0]);
		close(splicer->pipe[1]);
	}
	splicer->has_pipe = false;
}

static void drop_pages(struct splicer *splicer)
{
	if (splicer->mapping)
		munmap(splicer->mapping, MAPPING_BYTES);
	splicer->mapping = NULL;
	memset(splicer->slots, 0, sizeof(splicer->slots));
}

static void renew_pages(struct splicer *splicer, uint64_t now_ns)
{
	drop_pages(splicer);
	splicer->renewed_ns = now_ns;

	uint8_t *mapping = mmap(NULL, MAPPING_BYTES, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (mapping == MAP_FAILED)
		return;
	splicer->mapping = mapping;
	splicer->bytes = mapping + -(uintptr_t)mapping % HUGE_PAGE_BYTES;
	madvise(splicer->bytes, SLOTS_BYTES, MADV_HUGEPAGE);
}

static struct splicer_slot *slot_for(struct splicer *splicer, uint16_t ticket)
{
	return &splicer->slots[ticket % SPLICER_SLOTS];
}

static bool may_write(struct splicer *splicer)
{
	return splicer->mapping && !slot_for(splicer, splicer->ticket)->unacked_bytes;
}

uint8_t *splicer_claim(struct splicer *splicer, uint64_t now_ns)
{
	if (now_ns < splicer->refused_until_ns)
		return NULL;
	splicer->claimed_ns = now_ns;
	splicer->ticket = splicer->ticket % UINT16_MAX + 1;
	if (!may_write(splicer) && now_ns - splicer->renewed_ns >= RENEW_EVERY_NS)
		renew_pages(splicer, now_ns);
	if (!may_write(splicer))
		return NULL;
	return splicer->bytes + (size_t)(splicer->ticket % SPLICER_SLOTS) * SPLICER_SLOT_BYTES;
}

void splicer_commit(struct splicer *splicer, size_t len)
{
	*slot_for(splicer, splicer->ticket) =
		(struct splicer_slot){ (uint32_t)len, splicer->ticket };
}

static bool pass_pages(struct splicer *splicer, int fd, const struct iovec *bytes)
{
	ssize_t len = (ssize_t)bytes->iov_len;

	splicer->has_pipe = splicer->has_pipe || !pipe2(splicer->pipe, O_CLOEXEC | O_NONBLOCK);
	return splicer->has_pipe &&
	       vmsplice(splicer->pipe[1], bytes, 1, SPLICE_F_NONBLOCK) == len &&
	       splice(splicer->pipe[0], NULL, fd, NULL, len, SPLICE_F_NONBLOCK) == len;
}

bool splicer_send(struct splicer *splicer, int fd, const struct msghdr *message)
{
	struct msghdr envelope = *message;

	/* A splice takes no address or control message, so those go ahead with no bytes. */
	envelope.msg_iovlen = 0;
	if (sendmsg(fd, &envelope, MSG_MORE) < 0)
		return false;
	if (pass_pages(splicer, fd, message->msg_iov))
		return true;
	/* The pipe may hold leftovers. A sandbox that denies these calls will do so again. */
	close_pipe(splicer);
	splicer->refused_until_ns = splicer->claimed_ns + RENEW_EVERY_NS;
	return false;
}

void splicer_note_acked(struct splicer *splicer, uint16_t ticket, size_t len)
{
	struct splicer_slot *slot = slot_for(splicer, ticket);

	if (slot->ticket == ticket)
		slot->unacked_bytes -= (uint32_t)len;
}

void splicer_tidy(struct splicer *splicer, uint64_t now_ns)
{
	close_pipe(splicer);
	if (splicer->mapping && now_ns - splicer->claimed_ns >= RENEW_EVERY_NS)
		drop_pages(splicer);
}

void splicer_close(struct splicer *splicer)
{
	close_pipe(splicer);
	drop_pages(splicer);
}
