#include "daemon/memory/share.h"

#include "daemon/base/log.h"
#include "daemon/base/util.h"

#include <errno.h>
#include <uthash.h>

/* The sender of the share that sums up a receiver's others. */
#define EVERYONE UINT64_MAX

struct share_key {
	uint64_t receiver, sender;
};

struct share {
	struct share_key key;
	struct shares *all;
	struct user *receiver;
	struct share *sum;
	uint64_t held[RESOURCE_COUNT];
	unsigned references;
	UT_hash_handle hh;
};

static struct share *hold(struct shares *all, struct user *receiver, uint64_t sender)
{
	struct share_key key = { user_uid(receiver), sender };
	struct share *share;

	/* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it cannot read a word as bytes. */
	HASH_FIND(hh, all->by_users, &key, sizeof(key), share);
	if (!share) {
		share = malloc(sizeof(*share));
		if (!share)
			return NULL;
		*share = (struct share){ key, all, receiver };
		HASH_ADD(hh, all->by_users, key, sizeof(key), share);
		if (!share->hh.tbl) {
			free(share);
			return NULL;
		}
	}
	share->references++;
	return share;
}

static void drop(struct share *share)
{
	if (!share || --share->references)
		return;
	HASH_DEL(share->all->by_users, share);
	free(share);
}

int share_hold(struct shares *all, struct user *receiver, uid_t sender, struct share **share)
{
	*share = NULL;
	if (sender == user_uid(receiver))
		return 0;

	struct share *sum = hold(all, receiver, EVERYONE);
	if (!sum || !(*share = hold(all, receiver, sender))) {
		drop(sum);
		return -ENOMEM;
	}
	(*share)->sum = sum;
	return 0;
}

void share_drop(struct share *share)
{
	struct share *sum = share ? share->sum : NULL;

	drop(share);
	drop(sum);
}

bool share_allows(const struct share *share, enum resource resource, uint64_t amount)
{
	if (!share)
		return true;

	/* A quarter is kept for the receiver's own messages. */
	uint64_t limit = quota_limit_now(share->receiver, resource), open = limit - limit / 4;
	uint64_t held = share->held[resource], left = open - MIN(open, share->sum->held[resource]);

	/* Half of what other senders leave; but one that holds little can send a message of any
	 * size. */
	if (held + 2 * amount <= left || (4 * held <= amount && amount + open / 16 <= left))
		return true;
	if (quota_may_log(share->receiver, resource))
		log_warning("messages from user %u wait: they hold their share of user %u's %s",
			    (uid_t)share->key.sender, (uid_t)share->key.receiver,
			    resource_name(resource));
	return false;
}

void share_charge(struct share *share, enum resource resource, int64_t amount)
{
	if (!share)
		return;
	share->held[resource] += amount;
	share->sum->held[resource] += amount;
}
