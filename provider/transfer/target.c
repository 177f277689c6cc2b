#include "provider/transfer/target.h"

#include "provider/base/arithmetic.h"
#include "provider/transfer/outbox.h"
#include "provider/transfer/report.h"

static struct region *authorize(const struct transport *transport, const struct header *header,
				uint64_t access)
{
	if (access & ~transport->remote_access)
		return NULL;
	return region_find(transport->regions, header->key, header->address, header->len, access);
}

static void report_write(struct transport *transport, struct peer *peer,
			 const struct header *header, uint64_t kind)
{
	if ((header->flags & RECORD_HAS_DATA) && transport->reporting.rx)
		report_message(transport, peer, header, kind | FI_REMOTE_WRITE, NULL);
}

int target_take_write(struct transport *transport, struct peer *peer, const struct record *record)
{
	const struct header *header = &record->header;
	struct region *region = authorize(transport, header, FI_REMOTE_WRITE);

	if (header->offset > header->len || record->len > header->len - header->offset)
		return -EPROTO;
	if (header->offset && peer->write_was_refused)
		region = NULL;
	peer->write_was_refused = !region;
	if (region && record->len)
		memcpy(region_at(region, header->address + header->offset), record->payload,
		       record->len);
	if (header->offset + record->len < header->len)
		return 0;
	if (region) {
		counter_count(region->writes, 0);
		counter_count(transport->reporting.counters[COUNTED_REMOTE_WRITE], 0);
		report_write(transport, peer, header, FI_RMA);
	}
	outbox_ack(transport, peer, header->id, region ? 0 : -FI_EACCES);
	return 0;
}

static void stream(struct transport *transport, struct peer *peer, struct region *region,
		   const struct header *read)
{
	struct op *op = op_new(&transport->ops, peer, 0, NULL);

	if (!op) {
		outbox_ack(transport, peer, read->id, -FI_ENOMEM);
		return;
	}
	buffers_set_one(&op->buffers, region_at(region, read->address), read->len);
	op->region = region_hold(region);
	op->header = (struct header){ RECORD_DATA, .answers = read->id };
	op->end = read->len;
	outbox_queue(transport, op);
}

static void answer_with(struct transport *transport, struct peer *peer, const struct header *asked,
			const void *bytes)
{
	outbox_answer(transport, peer, &(struct header){ RECORD_DATA, .answers = asked->id }, bytes,
		      asked->len);
}

int target_take_read(struct transport *transport, struct peer *peer, const struct record *record)
{
	const struct header *header = &record->header;
	struct region *region = authorize(transport, header, FI_REMOTE_READ);

	if (!region) {
		outbox_ack(transport, peer, header->id, -FI_EACCES);
		return 0;
	}
	/* A short read is copied now, so that no later write can get into it. */
	if (header->len <= INJECT_MAX)
		answer_with(transport, peer, header, region_at(region, header->address));
	else
		stream(transport, peer, region, header);
	counter_count(transport->reporting.counters[COUNTED_REMOTE_READ], 0);
	return 0;
}

int target_take_atomic(struct transport *transport, struct peer *peer, const struct record *record)
{
	const struct header *header = &record->header;
	size_t size = arithmetic_size(header->datatype, header->operation);
	bool fetches = header->flags & RECORD_FETCHES, writes = header->operation != FI_ATOMIC_READ;
	uint8_t old[INJECT_MAX];

	if (!size || header->len > INJECT_MAX || header->len % size ||
	    record->len != header->len * arithmetic_operands(header->operation))
		return -EPROTO;

	struct region *region = authorize(
		transport, header, (fetches ? FI_REMOTE_READ : 0) | (writes ? FI_REMOTE_WRITE : 0));
	if (!region) {
		outbox_ack(transport, peer, header->id, -FI_EACCES);
		return 0;
	}
	arithmetic_apply(header->datatype, header->operation, region_at(region, header->address),
			 record->payload, header->len, old);
	if (writes)
		counter_count(region->writes, 0);
	counter_count(
		transport->reporting.counters[fetches ? COUNTED_REMOTE_READ : COUNTED_REMOTE_WRITE],
		0);
	report_write(transport, peer, header, FI_ATOMIC);
	if (fetches)
		answer_with(transport, peer, header, old);
	else
		outbox_ack(transport, peer, header->id, 0);
	return 0;
}
