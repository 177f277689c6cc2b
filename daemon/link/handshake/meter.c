#include "daemon/link/handshake/meter.h"

/* An unanswered address holds a neighbour entry for 3 s, and a stock kernel has 1,024 of them. */
static const struct token_rate user_rate = { .per_second = 100, .burst = 256 };
static const struct token_rate total_rate = { .per_second = 150, .burst = 384 };

/* Waiting hellos leave in batches, so that they share a wake-up. */
#define BATCH_EVERY_NS MSEC(50)

enum { LEVEL_FIRST_TRY, LEVEL_EARLY_REPEAT, LEVEL_LATE_REPEAT, LEVEL_COUNT };
enum { EARLY_TRIES = 4 };

struct meter_user {
	TAILQ_ENTRY(meter_user) in_meter;
	uint64_t id;
	struct token_bucket bucket;
	size_t waiting;
	TAILQ_HEAD(, meter_entry) queues[LEVEL_COUNT];
};

void meter_init(struct meter *meter)
{
	*meter = (struct meter){ 0 };
	TAILQ_INIT(&meter->users);
}

static void forget_idle_users(struct meter *meter, uint64_t now_ns)
{
	for (struct meter_user *user = TAILQ_FIRST(&meter->users), *next; user; user = next) {
		next = TAILQ_NEXT(user, in_meter);
		if (user->waiting || user->bucket.full_ns > now_ns)
			continue;
		TAILQ_REMOVE(&meter->users, user, in_meter);
		free(user);
	}
}

void meter_free(struct meter *meter)
{
	forget_idle_users(meter, NEVER);
}

static struct meter_user *find_user(const struct meter *meter, uint64_t id)
{
	struct meter_user *user;

	TAILQ_FOREACH(user, &meter->users, in_meter)
		if (user->id == id)
			break;
	return user;
}

static struct meter_user *add_user(struct meter *meter, uint64_t id, uint64_t now_ns)
{
	struct meter_user *user = calloc(1, sizeof(*user));

	forget_idle_users(meter, now_ns);
	if (!user)
		return NULL;
	user->id = id;
	for (int level = 0; level < LEVEL_COUNT; level++)
		TAILQ_INIT(&user->queues[level]);
	TAILQ_INSERT_HEAD(&meter->users, user, in_meter);
	return user;
}

static struct meter_entry *first_waiting(const struct meter_user *user)
{
	for (int level = 0; level < LEVEL_COUNT; level++)
		if (!TAILQ_EMPTY(&user->queues[level]))
			return TAILQ_FIRST(&user->queues[level]);
	return NULL;
}

static bool charge(struct meter *meter, struct meter_user *user, uint64_t now_ns)
{
	return token_bucket_has(&user->bucket, user_rate, now_ns) &&
	       token_bucket_try(&meter->bucket, total_rate, now_ns) &&
	       token_bucket_try(&user->bucket, user_rate, now_ns);
}

bool meter_admit(struct meter *meter, struct meter_entry *entry, uint64_t user_id, unsigned tries,
		 uint64_t now_ns)
{
	if (entry->granted) {
		entry->granted = false;
		return true;
	}
	struct meter_user *user = find_user(meter, user_id) ?: add_user(meter, user_id, now_ns);

	if (!user || entry->waits_with)
		return false;
	const struct meter_entry *first = first_waiting(user);

	entry->level = tries >= EARLY_TRIES ? LEVEL_LATE_REPEAT : tries > 0;
	if ((!first || first->level > entry->level) && charge(meter, user, now_ns))
		return true;
	TAILQ_INSERT_TAIL(&user->queues[entry->level], entry, in_queue);
	entry->waits_with = user;
	user->waiting++;
	meter->waiting++;
	return false;
}

void meter_cancel(struct meter *meter, struct meter_entry *entry)
{
	struct meter_user *user = entry->waits_with;

	if (user) {
		TAILQ_REMOVE(&user->queues[entry->level], entry, in_queue);
		user->waiting--;
		meter->waiting--;
	}
	*entry = (struct meter_entry){ 0 };
}

void meter_refund(struct meter *meter, uint64_t user_id, unsigned tries)
{
	struct meter_user *user = find_user(meter, user_id);

	/* What older tries cost has long been earned back. */
	tries = MIN(tries, 2 * EARLY_TRIES);
	if (user)
		token_bucket_refund(&user->bucket, user_rate, tries);
	token_bucket_refund(&meter->bucket, total_rate, tries);
	meter->due_ns = 0;
}

struct meter_entry *meter_grant(struct meter *meter, uint64_t now_ns)
{
	struct meter_user *user;

	TAILQ_FOREACH(user, &meter->users, in_meter) {
		struct meter_entry *entry = first_waiting(user);

		if (!entry || !charge(meter, user, now_ns))
			continue;
		meter_cancel(meter, entry);
		entry->granted = true;
		TAILQ_REMOVE(&meter->users, user, in_meter);
		TAILQ_INSERT_TAIL(&meter->users, user, in_meter);
		return entry;
	}
	meter->due_ns = now_ns + BATCH_EVERY_NS;
	return NULL;
}

size_t meter_backlog(const struct meter *meter, uint64_t user_id)
{
	const struct meter_user *user = find_user(meter, user_id);

	return user ? user->waiting : 0;
}
