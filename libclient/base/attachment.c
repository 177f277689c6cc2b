#include "libclient/base/attachment.h"

#include "shm/wait_policy.h"
#include "shm/wakeup.h"

#include <errno.h>
#include <stdlib.h>

static int map(struct attachment *attachment, int fd, uint64_t arena_size)
{
	if (segment_map_open(&attachment->map, fd) < 0)
		return -ENOMEM;
	attachment->segment = attachment->map.segment;
	attachment->inbound = segment_receive_arena(fd, arena_size);
	if (allocator_init(&attachment->allocator, segment_send_arena(fd, arena_size),
			   &attachment->segment->grant) < 0 ||
	    segment_map_anchor(&attachment->map) < 0 || arena_anchor(&attachment->inbound) < 0)
		return -ENOMEM;
	return arena_anchor(&attachment->allocator.arena);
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
	segment_map_close(&attachment->map);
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
