#include "daemon/feeds/slot_link.h"

#include "daemon/base/util.h"

bool slot_link_open(struct slot_link *link, struct endpoint *endpoint, uint32_t index)
{
	struct slot_pair *slots = endpoint_slot(endpoint, index);

	if (!slots)
		return false;

	struct feed_slot *slot = &slots->feed;
	*link = (struct slot_link){ endpoint, slot, index, load_acquire(&slot->serial) };
	return link->serial != load_relaxed(&slot->freed);
}

bool slot_link_restore(struct slot_link *link, const struct restore *restore,
		       const struct slot_ref *at)
{
	struct endpoint *endpoint = endpoint_of_slot_ref(restore, at);

	return endpoint && slot_link_open(link, endpoint, at->slot) && link->serial == at->serial;
}

struct slot_ref slot_link_ref(const struct slot_link *link)
{
	return endpoint_slot_ref(link->endpoint, link->index, link->serial);
}

void slot_link_free(const struct slot_link *link)
{
	store_release(&link->slot->freed, link->serial);
}

void slot_link_fail(const struct slot_link *link, int error)
{
	if (load_relaxed(&link->slot->error))
		return;
	store_release(&link->slot->error, error);
	slot_link_post(link);
}

bool slot_link_offer(struct slot_link *link, const struct log_file *file, Control__LogOffer *offer)
{
	const struct log_record *record = file->record;
	Control__Notice notice = CONTROL__NOTICE__INIT;
	uint64_t mapped = load_acquire(&link->slot->mapped);

	/* One at a time, or a stopped client's socket would keep any number of logs alive. */
	if (mapped == record->id || mapped < link->offered)
		return true;

	AUTO_CLOSE int read_only = link->publishes ? -1 : log_file_open_read_only(file);
	int fd = link->publishes ? file->fd : read_only;

	offer->slot = link->index;
	offer->serial = link->serial;
	offer->id = record->id;
	offer->size = record->size;
	offer->generation = record->generation;
	offer->origin_position = record->origin.position;
	offer->origin_sequence = record->origin.sequence;
	notice.body_case = CONTROL__NOTICE__BODY_LOG_OFFER;
	notice.log_offer = offer;
	if (fd < 0 || endpoint_notify(link->endpoint, &notice, &fd, 1) < 0)
		return false;
	link->offered = record->id;
	return true;
}
