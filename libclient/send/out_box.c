#include "libclient/send/out_box.h"

#include <stdlib.h>

struct out_box *out_box_open(struct out_boxes *boxes, struct waiter *waiter,
			     const Control__BoxOffer *offer, struct control_datagram *datagram,
			     struct grant *grant)
{
	struct out_box *box = calloc(1, sizeof(*box));
	struct arena arena;

	if (!box || box_end_open(&box->end, &arena, waiter, offer, datagram) < 0) {
		free(box);
		return NULL;
	}
	box->window = offer->window;
	box->receiver = offer->receiver;
	LIST_INSERT_HEAD(boxes, box, in_all);
	writer_init(&box->writer, box_queue(&box->end), &box->allocator);
	if (allocator_init(&box->allocator, arena, grant) < 0)
		out_box_free(&box);
	return box;
}

void out_box_free(struct out_box **box)
{
	if (!*box)
		return;
	LIST_REMOVE(*box, in_all);
	allocator_destroy(&(*box)->allocator);
	box_end_close(&(*box)->end);
	free(*box);
	*box = NULL;
}

struct write_limits out_box_limits(const struct out_box *box)
{
	/* Where cores or the reader are shared, it is better to stay within one cache. */
	const struct queue *queue = box->writer.queue;
	bool alone = !box->end.waiter->policy.core_is_shared &&
		     load_relaxed(&queue->reader_is_dedicated) &&
		     load_relaxed(&queue->reader_cpu) != current_cpu();

	return (struct write_limits){
		.backlog = alone ? box->window : 0,
		.lap = alone ? box->window : 0,
		.fragment_min = MIN(MIN(box->window / 4, BOX_FRAGMENT), box->writer.position),
	};
}

bool out_box_keep(const struct out_box *box)
{
	uint32_t recall = BOX_MARKED;

	return out_box_claim(box) ||
	       atomic_compare_exchange_strong(&box->end.shared->recall, &recall, BOX_IN_USE) ||
	       recall != BOX_TAKEN;
}

/* An empty box stays claimed, since its receiver may have yet to read of the switch to it. */
void out_box_unclaim(const struct out_box *box)
{
	store_relaxed(&box->end.shared->claimed, MAX(box->writer.position, 1));
}

void out_boxes_arm(struct out_boxes *boxes)
{
	struct out_box *box;

	LIST_FOREACH(box, boxes, in_all)
		waiter_request(box->end.waiter, &box->writer.queue->writer_need_wakeup);
}
