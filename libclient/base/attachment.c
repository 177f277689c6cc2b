#include "libclient/base/attachment.h"

#include "shm/wait_policy.h"
#include "shm/wakeup.h"

#include <errno.h>
#include <stdlib.h>

static int map(struct attachment *attachment, int fd, uint64_t arena_size)
{
	uint64_t head = SEGMENT_HEAD_BYTES;
	struct mapping *mapping = &attachment->mapping;

	if (mapping_open(mapping, fd, head + 2 * arena_size, head) < 0)
		return -ENOMEM;
	attachment->segment = mapping->base;
	attachment->inbound = mapping_arena(mapping, head, arena_size, 1);
	return allocator_init(&attachment->allocator, mapping_arena(mapping, head, arena_size, 0),
			      &attachment->segment->grant);
}

struct attachment *attachment_open(int fd, uint64_t arena_size, int socket, uint64_t number)
{
	struct attachment *attachment = malloc(sizeof(*attachment));

	if (!attachment)
		return NULL;
	*attachment = (struct attachment){
		.number = number, .socket = socket, .told = WAKEUP_UNSEEN, .references = 1
	};
	if (!map(attachment, fd, arena_size))
		return attachment;
	attachment_drop(attachment);
	return NULL;
}

struct attachment *attachment_hold(struct attachment *attachment)
{
	attachment->references++;
	return attachment;
}

void attachment_drop(struct attachment *attachment)
{
	if (--attachment->references)
		return;
	allocator_destroy(&attachment->allocator);
	arena_destroy(&attachment->inbound);
	mapping_close(&attachment->mapping);
	free(attachment);
}

void attachment_tell(struct attachment *attachment, enum ring_event_kind kind, uint32_t slot)
{
	struct event_ring *ring = &attachment->segment->to_daemon;

	if (attachment_is_lost(attachment))
		return;
	store_if_changed(&attachment->segment->client_cpu, current_cpu());
	event_ring_post(ring, kind, slot);
	if (wakeup_needed(&ring->need_wakeup, &attachment->told))
		doorbell_ring(attachment->socket);
}
