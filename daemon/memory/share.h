/* What one user's messages hold of another's quota. Unread messages count against their receiver,
 * so without a bound a sender could use that quota up, and stall the receiver's other work. */
#pragma once

#include "daemon/memory/quota.h"

struct share;

/* All the shares of a node. Starts zeroed. */
struct shares {
	struct share *by_users;
};

/* Gives a NULL share if @sender is the @receiver itself; the other calls take that too. */
int share_hold(struct shares *all, struct user *receiver, uid_t sender, struct share **share);
void share_drop(struct share *share);

/* Whether the sender may hold @amount more. The receiver's quota is asked and charged apart. */
bool share_allows(const struct share *share, enum resource resource, uint64_t amount);
void share_charge(struct share *share, enum resource resource, int64_t amount);
