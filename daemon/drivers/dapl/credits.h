/* One connection's flow control, for both directions. No I/O.
 *
 * It promises that no message finds the receive queue empty and no write hits a slot in use, that
 * neither end waits for ever while the other runs, and that an idle connection falls silent.
 *
 * Credit rides on every header, and in a control message once enough is owed. Control messages have
 * credit of their own: two may be unanswered, and a third only to answer two of the peer's.
 *
 * A write into the ring wakes nobody. So a reader says when it stops polling, and a writer that
 * hears this while its last write is uncredited sends a message, which does wake it. */
#pragma once

#include "daemon/drivers/dapl/wire.h"

enum { CONTROL_RECEIVES = 3 };

struct credits {
	struct {
		uint32_t used, returned, limit;
	} out[CREDIT_COUNT];
	struct {
		uint32_t freed, reported, threshold; /* a threshold of 0 is never reached */
	} in[CREDIT_COUNT];
	uint32_t next_out, next_in; /* transfer numbers */
	bool polling, polling_reported, peer_polls;
	bool last_was_eager;
	bool offer_is_new;
};

/* Takes the two ends' settings. Transfers may have been received before this. */
void credits_start(struct credits *credits, const struct greeting *ours,
		   const struct greeting *theirs, uint32_t sr_win);

static inline bool credits_have(const struct credits *credits, enum credit credit)
{
	return credits->out[credit].used - credits->out[credit].returned <
	       credits->out[credit].limit;
}

bool credits_want_control(const struct credits *credits);
/* Spends what @transfer costs, and returns its header but for the lengths and checksum. */
struct header credits_spend(struct credits *credits, enum transfer transfer);
/* False if @header is out of turn or returns credit that was never spent. */
bool credits_accept(struct credits *credits, const struct header *header);
/* The receive or slot that @transfer took can be used again. */
void credits_free(struct credits *credits, enum transfer transfer);
