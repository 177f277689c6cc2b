#include "libclient/box.h"

#include "libclient/descriptor.h"
#include "libclient/wait.h"
#include "shm/wakeup.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Leaving hot interrupts other cores, so it has to be spread over this many messages. */
enum { HOT_STREAK = 1024 };
enum { PRIVATE_CACHE_BYTES = 1 << 20 };

static int box_map(struct fast_box *box, int fd, uint64_t arena_size, struct grant *grant)
{
	uint64_t head = BOX_HEAD_BYTES;

	if (mapping_open(&box->mapping, fd, head + arena_size, head) < 0)
		return -ENOMEM;
	box->shared = box->mapping.base;
	box->arena = mapping_arena(&box->mapping, head, arena_size, 0);
	if (!grant)
		return 0;
	writer_init(&box->writer, &box->shared->queue, &box->allocator);
	return allocator_init(&box->allocator, box->arena, grant);
}

struct fast_box *box_open(struct xport *ep, const Control__BoxOffer *offer,
			  struct control_datagram *datagram, struct grant *grant)
{
	static _Atomic uint64_t next_wake_id = WAKE_FIRST_BOX;
	struct fast_box *box = datagram->fds[1] >= 0 ? malloc(sizeof(*box)) : NULL;

	if (!box)
		return NULL;
	*box = (struct fast_box){ .window = offer->window,
				  .receiver = offer->receiver,
				  .socket = datagram->fds[1],
				  .told = WAKEUP_UNSEEN,
				  .wake_id = next_wake_id++ };
	datagram->fds[1] = -1;
	LIST_INSERT_HEAD(&ep->boxes, box, in_endpoint);
	if (box_map(box, datagram->fds[0], offer->arena_size, grant) < 0 ||
	    waiting_add_fd(ep, box->socket, box->wake_id) < 0) {
		box_free(ep, box);
		return NULL;
	}
	return box;
}

void box_free(struct xport *ep, struct fast_box *box)
{
	if (!box)
		return;
	LIST_REMOVE(box, in_endpoint);
	waiting_remove_fd(ep, box->socket);
	close(box->socket);
	allocator_destroy(&box->allocator);
	mapping_close(&box->mapping);
	free(box);
	/* Its doorbell may have been what a waiter was counting on. */
	waiting_stir(ep);
}

bool box_tell(struct fast_box *box, const word32 *flag)
{
	if (!wakeup_needed(flag, &box->told))
		return false;
	doorbell_ring(box->socket);
	return true;
}

void box_note_reading(struct xport *ep, struct fast_box *box, unsigned messages)
{
	box->streak += messages;
	if (box->hot || box->closed || box->streak < HOT_STREAK || ep->waiting.sleepers ||
	    !barriers_work())
		return;
	descriptor_disarm(ep);
	box->hot = true;
	store_relaxed(&box->shared->queue.reader_need_wakeup, WAKEUP_HOT);
}

void box_note_release(struct xport *ep, struct fast_box *box, uint64_t position)
{
	struct queue *queue = &box->shared->queue;
	uint64_t others_bytes = ep->receiving.released_bytes - position;

	if (others_bytes - box->others_bytes > PRIVATE_CACHE_BYTES)
		box->devoted_from = position;
	box->others_bytes = others_bytes;
	store_if_changed(&queue->reader_is_devoted,
			 position - box->devoted_from >= PRIVATE_CACHE_BYTES);
	if (queue_writer_cares(queue, position))
		box_tell(box, &queue->writer_need_wakeup);
}

void box_close(struct fast_box *box, int error)
{
	struct queue *queue = &box->shared->queue;

	if (box->closed)
		return;
	store_relaxed(&queue->reader_error, error);
	store_release(&queue->reader_need_wakeup, WAKEUP_CLOSED);
	if (box->hot)
		barrier_everywhere();
	box->closed = true;
	box->hot = false;
	box_tell(box, &queue->writer_need_wakeup);
}

static void empty_doorbell(struct xport *ep, const struct fast_box *box)
{
	char rings[4096];

	recv(box->socket, rings, sizeof(rings), MSG_DONTWAIT);
	waiting_stir(ep); /* the last ring may not have been heard yet */
}

bool boxes_arm(struct xport *ep, bool for_room)
{
	struct fast_box *box;
	bool was_hot = false;

	LIST_FOREACH(box, &ep->boxes, in_endpoint) {
		struct queue *queue = &box->shared->queue;

		if (doorbell_is_due_emptying(ep, &box->doorbell))
			empty_doorbell(ep, box);
		was_hot |= box->hot;
		box->hot = false;
		box->streak = 0;
		if (!box->writer.queue && !box->closed)
			wakeup_request(&queue->reader_need_wakeup, &ep->waiting.epoch);
		else if (box->writer.queue && for_room)
			wakeup_request(&queue->writer_need_wakeup, &ep->waiting.epoch);
	}
	return was_hot;
}

void boxes_hear_doorbell(struct xport *ep, uint64_t wake_id)
{
	struct fast_box *box;

	LIST_FOREACH(box, &ep->boxes, in_endpoint)
		box->doorbell.has_rung |= box->wake_id == wake_id;
}
