/* Fast boxes as the daemon sees them. It makes one, offers it to both ends of a local flow, and
 * from then on only lends it memory. The flow switches when both ends have mapped it. */
#pragma once

#include "daemon/endpoints/endpoint.h"
#include "daemon/flows/counters.h"

/* What every box uses. Its owner fills it in. */
struct boxes {
	const struct runtime *runtime;
	struct flow_counters *counters;
};

/* The boxes of one endpoint in one direction. Starts zeroed. */
struct box_set {
	LIST_HEAD(, box_end) ends;
	uint32_t count;
	uint64_t searched_ns;
};

/* Part of each flow, which sets the first three fields. */
struct box_end {
	struct endpoint *endpoint;
	struct box_set *set;
	const struct slot_ref *at;
	struct fast_box *box;
	uint64_t retry_ns;
	LIST_ENTRY(box_end) in_set;
};

/* Whether to go on to box_request(). Cheap enough for each turn of a busy flow. */
bool box_may_request(const struct boxes *all, const struct box_end *sender);
/* The flow gets a box now, or an idle flow is to lose one. */
void box_request(struct boxes *all, const struct outbound_record *flow, struct box_end *sender,
		 struct box_end *receiver);
/* Either end may be NULL. */
int box_restore(struct boxes *all, struct restore *restore, struct box_record *record,
		struct box_end *sender, struct box_end *receiver);

/* These take any flow's end, with a box or not. */
/* Grants what the sender asks for. */
void box_serve(struct box_end *sender);
/* The flow is over at this end. A box is freed when it has lost both. */
void box_leave(struct box_end *end);
/* Frees this process's view alone. */
void box_forget(struct box_end *end);
/* Bytes that have been written and not read, as far as the two clients are honest. */
uint64_t box_backlog(const struct box_end *end);
/* Bytes that may have pages, or 0 if there is no box. */
uint64_t box_size(const struct box_end *end);
bool box_has_receiver(const struct box_end *end);
bool box_is_starved(const struct box_end *end);
