#include "daemon/drivers/dapl/credits.h"

#include "daemon/base/util.h"

static const bool costs[][CREDIT_COUNT] = {
	[TRANSFER_PACKET] = { [CREDIT_MESSAGE] = true },
	[TRANSFER_EAGER] = { [CREDIT_SLOT] = true },
	[TRANSFER_BULK] = { [CREDIT_MESSAGE] = true, [CREDIT_SLOT] = true },
	[TRANSFER_CONTROL] = { [CREDIT_CONTROL] = true },
};

static uint32_t tokens(const struct greeting *sender, const struct greeting *receiver)
{
	return MIN(le16toh(sender->num_sends), le16toh(receiver->num_recvs));
}

void credits_start(struct credits *credits, const struct greeting *ours,
		   const struct greeting *theirs, uint32_t sr_win)
{
	credits->out[CREDIT_MESSAGE].limit = tokens(ours, theirs);
	/* The peer's settings may leave it fewer tokens than our sr_win. */
	credits->in[CREDIT_MESSAGE].threshold = MIN(sr_win, tokens(theirs, ours));
	credits->out[CREDIT_CONTROL].limit = CONTROL_RECEIVES;
	credits->in[CREDIT_CONTROL].threshold = CONTROL_RECEIVES - 1;
}

static uint32_t unreturned(const struct credits *credits, enum credit credit)
{
	return credits->out[credit].used - credits->out[credit].returned;
}

static bool owes(const struct credits *credits, enum credit credit)
{
	return credits->in[credit].threshold &&
	       credits->in[credit].freed - credits->in[credit].reported >=
		       credits->in[credit].threshold;
}

static bool must_wake_reader(const struct credits *credits)
{
	return credits->last_was_eager && !credits->peer_polls && unreturned(credits, CREDIT_SLOT);
}

bool credits_want_control(const struct credits *credits)
{
	if (!credits_have(credits, CREDIT_CONTROL))
		return false;
	if (owes(credits, CREDIT_CONTROL))
		return true;
	if (unreturned(credits, CREDIT_CONTROL) == CONTROL_RECEIVES - 1)
		return false;
	return owes(credits, CREDIT_MESSAGE) || owes(credits, CREDIT_SLOT) ||
	       credits->offer_is_new || credits->polling != credits->polling_reported ||
	       must_wake_reader(credits);
}

struct header credits_spend(struct credits *credits, enum transfer transfer)
{
	struct header header = { .number = htole32(credits->next_out++),
				 .transfer = (uint8_t)transfer };
	/* What a sleeper needs in order to be woken must not wait in a ring that nobody reads. */
	bool wakes = transfer != TRANSFER_EAGER;

	for (enum credit credit = 0; credit < CREDIT_COUNT; credit++) {
		credits->out[credit].used += costs[transfer][credit];
		if (wakes || credit != CREDIT_CONTROL)
			credits->in[credit].reported = credits->in[credit].freed;
		header.freed[credit] = htole32(credits->in[credit].reported);
	}
	if (wakes)
		credits->polling_reported = credits->polling;
	header.polling = credits->polling_reported;
	credits->last_was_eager = !wakes;
	if (transfer == TRANSFER_CONTROL)
		credits->offer_is_new = false;
	return header;
}

bool credits_accept(struct credits *credits, const struct header *header)
{
	if (le32toh(header->number) != credits->next_in++)
		return false;
	for (enum credit credit = 0; credit < CREDIT_COUNT; credit++) {
		uint32_t freed = le32toh(header->freed[credit]);

		if (freed - credits->out[credit].returned > unreturned(credits, credit))
			return false;
		credits->out[credit].returned = freed;
	}
	credits->peer_polls = header->polling;
	return true;
}

void credits_free(struct credits *credits, enum transfer transfer)
{
	for (enum credit credit = 0; credit < CREDIT_COUNT; credit++)
		credits->in[credit].freed += costs[transfer][credit];
}
