#include "libclient/base/box.h"

#include <errno.h>
#include <unistd.h>

int box_end_open(struct box_end *end, struct arena *arena, struct waiter *waiter,
		 const Control__BoxOffer *offer, struct control_datagram *datagram)
{
	*end = (struct box_end){ .waiter = waiter,
				 .doorbell.socket = datagram->fds[1],
				 .told = WAKEUP_UNSEEN };
	if (datagram->fds[1] < 0)
		return -EMFILE;
	if (mapping_open(&end->mapping, datagram->fds[0], BOX_HEAD_BYTES, BOX_HEAD_BYTES) < 0)
		return -ENOMEM;
	datagram->fds[1] = -1;
	end->shared = end->mapping.base;
	*arena = box_arena(datagram->fds[0], offer->arena_size);

	int r = waiter_add_doorbell(waiter, &end->doorbell) ?: arena_anchor(arena);
	if (r < 0)
		box_end_close(end);
	return r;
}

void box_end_close(struct box_end *end)
{
	waiter_remove_doorbell(end->waiter, &end->doorbell);
	close(end->doorbell.socket);
	mapping_close(&end->mapping);
}

bool box_end_wake(struct box_end *end, const word32 *need_wakeup)
{
	if (!wakeup_needed(need_wakeup, &end->told))
		return false;
	doorbell_ring(end->doorbell.socket);
	return true;
}
