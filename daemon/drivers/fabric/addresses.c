#include "daemon/drivers/fabric/addresses.h"

#include "daemon/base/util.h"

#include <pthread.h>
#include <rdma/fi_errno.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <time.h>
#include <uthash.h>

enum { BATCH_MAX = 64, RETRY_SECONDS = 1 };
enum { INSERTION_SECONDS_MAX = 8 }; /* usnic gives up on a silent host after three */

enum destination_state {
	DESTINATION_QUEUED,
	DESTINATION_RESOLVING,
	DESTINATION_READY,
	DESTINATION_FAILED,
};

/* efa keeps one entry however often an address is inserted, and the first removal ends it. A peer
 * that restarts may come back with one of its old addresses, so each is counted by itself. The
 * threaded providers keep an entry each time, with the neighbour's hardware address found afresh.
 */
struct shared_address {
	alignas(max_align_t) uint8_t name[RAIL_ADDRESS_MAX / CHANNEL_COUNT];
	UT_hash_handle hh;
	unsigned references;
	fi_addr_t inserted;
};

struct destination {
	struct addresses *addresses;
	TAILQ_ENTRY(destination) entry;
	unsigned references;
	_Atomic enum destination_state state;
	time_t tried_at;
	fi_addr_t inserted[CHANNEL_COUNT];
	struct shared_address *shared[CHANNEL_COUNT]; /* where there is no thread */
	size_t names_len;
	uint8_t names[RAIL_ADDRESS_MAX];
};

TAILQ_HEAD(destination_list, destination);

struct addresses {
	struct fid_av *vector;
	struct fid_eq *events;			      /* INSERTION_EVENT only */
	struct shared_address *shared;		      /* by name, where there is no thread */
	fi_addr_t results[BATCH_MAX * CHANNEL_COUNT]; /* an abandoned insertion still points here */
	bool threaded;
	pthread_t thread;
	pthread_mutex_t lock; /* over what follows; never held across a call to the provider */
	pthread_cond_t work;
	struct destination_list to_insert, to_remove;
	bool closing;
};

struct batch {
	struct destination *members[BATCH_MAX];
	size_t count;
};

static time_t now_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec;
}

/* A failure shows in its fi_addr_t too, so error events only need taking out of the way.
 *
 * usnic's thread ends for good when the daemon is stopped and continued. An insertion that needs
 * ARP then never completes, but its request has gone out, and the next try needs no thread. The
 * seconds are counted one by one, so that time spent stopped is left out. */
static void await_insertion(struct fid_eq *events)
{
	for (int seconds = 0; seconds < INSERTION_SECONDS_MAX;) {
		struct fi_eq_entry entry;
		uint32_t event;
		ssize_t result = fi_eq_sread(events, &event, &entry, sizeof(entry), 1000, 0);

		if (result == -FI_EAVAIL)
			fi_eq_readerr(events, &(struct fi_eq_err_entry){ 0 }, 0);
		else if (result > 0 && event == FI_AV_COMPLETE)
			return;
		else
			seconds++;
	}
}

/* NULL: it cannot be inserted. */
static struct shared_address *share_address(struct addresses *addresses, const uint8_t *name,
					    size_t len)
{
	struct shared_address *shared;

	HASH_FIND(hh, addresses->shared, name, len, shared);
	if (shared) {
		shared->references++;
		return shared;
	}
	shared = malloc(sizeof(*shared));
	if (!shared)
		return NULL;
	*shared = (struct shared_address){ .references = 1, .inserted = FI_ADDR_NOTAVAIL };
	memcpy(shared->name, name, len);
	if (fi_av_insert(addresses->vector, shared->name, 1, &shared->inserted, 0, NULL) == 1) {
		HASH_ADD(hh, addresses->shared, name, len, shared);
		if (shared->hh.tbl)
			return shared;
		fi_av_remove(addresses->vector, &shared->inserted, 1, 0);
	}
	free(shared);
	return NULL;
}

/* Returns whether that was the last use of the channel's address. */
static bool unshare_address(struct destination *destination, enum channel channel)
{
	struct shared_address *shared = destination->shared[channel];

	destination->shared[channel] = NULL;
	if (!shared)
		return true;
	if (--shared->references)
		return false;
	HASH_DELETE(hh, destination->addresses->shared, shared);
	free(shared);
	return true;
}

static void remove_inserted(struct destination *destination)
{
	for (int channel = 0; channel < CHANNEL_COUNT; channel++) {
		fi_addr_t *address = &destination->inserted[channel];

		if (*address != FI_ADDR_NOTAVAIL && unshare_address(destination, channel))
			fi_av_remove(destination->addresses->vector, address, 1, 0);
		*address = FI_ADDR_NOTAVAIL;
	}
}

static void settle(struct destination *destination, const fi_addr_t *inserted)
{
	bool ready = inserted[CHANNEL_PRIORITY] != FI_ADDR_NOTAVAIL &&
		     inserted[CHANNEL_DATA] != FI_ADDR_NOTAVAIL;

	memcpy(destination->inserted, inserted, sizeof(destination->inserted));
	if (!ready)
		remove_inserted(destination);
	/* Pairs with the acquire in destination_is_ready(): with READY come the addresses. */
	atomic_store_explicit(&destination->state, ready ? DESTINATION_READY : DESTINATION_FAILED,
			      memory_order_release);
}

static void insert_batch(struct addresses *addresses, const struct batch *batch)
{
	alignas(max_align_t) uint8_t names[BATCH_MAX * RAIL_ADDRESS_MAX];
	fi_addr_t *inserted = addresses->results;
	size_t name_count = batch->count * CHANNEL_COUNT;

	for (size_t i = 0; i < batch->count; i++) {
		const struct destination *member = batch->members[i];

		memcpy(names + i * member->names_len, member->names, member->names_len);
	}
	for (size_t i = 0; i < name_count; i++)
		inserted[i] = FI_ADDR_NOTAVAIL;
	if (fi_av_insert(addresses->vector, names, name_count, inserted, 0, NULL) >= 0 &&
	    addresses->events)
		await_insertion(addresses->events);
	for (size_t i = 0; i < batch->count; i++)
		settle(batch->members[i], &inserted[i * CHANNEL_COUNT]);
}

static void destination_free(struct destination *destination)
{
	remove_inserted(destination);
	free(destination);
}

static void take_batch(struct destination_list *list, size_t limit, struct batch *batch)
{
	for (batch->count = 0; batch->count < limit && !TAILQ_EMPTY(list); batch->count++) {
		struct destination *first = TAILQ_FIRST(list);

		TAILQ_REMOVE(list, first, entry);
		first->state = DESTINATION_RESOLVING;
		batch->members[batch->count] = first;
	}
}

/* False: the vector is closing and nothing is left to do. */
static bool await_work(struct addresses *addresses, struct batch *new, struct batch *old)
{
	pthread_mutex_lock(&addresses->lock);
	for (;;) {
		/* With a blocking provider, the last of a batch would only delay the first. */
		take_batch(&addresses->to_insert, addresses->events ? BATCH_MAX : 1, new);
		take_batch(&addresses->to_remove, BATCH_MAX, old);
		if (new->count || old->count || addresses->closing)
			break;
		pthread_cond_wait(&addresses->work, &addresses->lock);
	}
	pthread_mutex_unlock(&addresses->lock);
	return new->count || old->count;
}

static void *serve_vector(void *addresses)
{
	struct batch new, old;

	while (await_work(addresses, &new, &old)) {
		for (size_t i = 0; i < old.count; i++)
			destination_free(old.members[i]);
		if (new.count)
			insert_batch(addresses, &new);
	}
	return NULL;
}

static int open_vector(struct addresses *addresses, enum insertion insertion,
		       struct fid_fabric *fabric, struct fid_domain *domain)
{
	struct fi_av_attr vector_attr = { .flags = insertion == INSERTION_EVENT ? FI_EVENT : 0 };
	/* An error for each address and then the completion, which a full queue would drop. */
	struct fi_eq_attr events_attr = { .size = BATCH_MAX * CHANNEL_COUNT + 1,
					  .wait_obj = FI_WAIT_FD };
	int error = fi_av_open(domain, &vector_attr, &addresses->vector, NULL);

	if (error || insertion != INSERTION_EVENT)
		return error;
	error = fi_eq_open(fabric, &events_attr, &addresses->events, NULL);
	return error ? error : fi_av_bind(addresses->vector, &addresses->events->fid, 0);
}

int addresses_open(struct addresses **addresses, const struct provider *provider,
		   struct fid_fabric *fabric, struct fid_domain *domain)
{
	struct addresses *new = calloc(1, sizeof(*new));

	if (!new)
		return -FI_ENOMEM;
	pthread_mutex_init(&new->lock, NULL);
	pthread_cond_init(&new->work, NULL);
	TAILQ_INIT(&new->to_insert);
	TAILQ_INIT(&new->to_remove);

	int error = open_vector(new, provider->insertion, fabric, domain);
	if (!error && provider->insertion != INSERTION_QUICK) {
		error = -pthread_create(&new->thread, NULL, serve_vector, new);
		new->threaded = !error;
	}
	if (error) {
		addresses_close(new);
		return error;
	}
	*addresses = new;
	return 0;
}

void addresses_close(struct addresses *addresses)
{
	if (!addresses)
		return;
	if (addresses->threaded) {
		pthread_mutex_lock(&addresses->lock);
		addresses->closing = true;
		pthread_cond_signal(&addresses->work);
		pthread_mutex_unlock(&addresses->lock);
		pthread_join(addresses->thread, NULL);
	}
	if (addresses->vector)
		fi_close(&addresses->vector->fid);
	if (addresses->events)
		fi_close(&addresses->events->fid);
	pthread_cond_destroy(&addresses->work);
	pthread_mutex_destroy(&addresses->lock);
	free(addresses);
}

struct fid *addresses_fid(const struct addresses *addresses)
{
	return &addresses->vector->fid;
}

static void insert_shared(struct destination *destination)
{
	size_t len = destination->names_len / CHANNEL_COUNT;
	fi_addr_t inserted[CHANNEL_COUNT];

	for (size_t channel = 0; channel < CHANNEL_COUNT; channel++) {
		struct shared_address *shared = share_address(
			destination->addresses, destination->names + channel * len, len);

		destination->shared[channel] = shared;
		inserted[channel] = shared ? shared->inserted : FI_ADDR_NOTAVAIL;
	}
	settle(destination, inserted);
}

static void resolve(struct destination *destination)
{
	struct addresses *addresses = destination->addresses;

	destination->tried_at = now_seconds();
	if (!addresses->threaded) {
		insert_shared(destination);
		return;
	}
	pthread_mutex_lock(&addresses->lock);
	destination->state = DESTINATION_QUEUED;
	TAILQ_INSERT_TAIL(&addresses->to_insert, destination, entry);
	pthread_cond_signal(&addresses->work);
	pthread_mutex_unlock(&addresses->lock);
}

struct destination *destination_open(struct addresses *addresses, const struct rail_info *remote)
{
	struct destination *destination = malloc(sizeof(*destination));

	if (!destination)
		return NULL;
	*destination = (struct destination){
		.addresses = addresses,
		.references = 1,
		.inserted = { FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL },
		.names_len = remote->address_len,
	};
	memcpy(destination->names, remote->address, remote->address_len);
	resolve(destination);
	return destination;
}

struct destination *destination_hold(struct destination *destination)
{
	destination->references++;
	return destination;
}

void destination_release(struct destination *destination)
{
	struct addresses *addresses = destination->addresses;

	if (--destination->references)
		return;
	if (!addresses->threaded) {
		destination_free(destination);
		return;
	}
	pthread_mutex_lock(&addresses->lock);
	if (destination->state == DESTINATION_QUEUED)
		TAILQ_REMOVE(&addresses->to_insert, destination, entry);
	TAILQ_INSERT_TAIL(&addresses->to_remove, destination, entry);
	pthread_cond_signal(&addresses->work);
	pthread_mutex_unlock(&addresses->lock);
}

bool destination_is_ready(struct destination *destination)
{
	enum destination_state state =
		atomic_load_explicit(&destination->state, memory_order_acquire);

	if (state == DESTINATION_FAILED && now_seconds() - destination->tried_at > RETRY_SECONDS)
		resolve(destination);
	return state == DESTINATION_READY;
}

fi_addr_t destination_address(const struct destination *destination, enum channel channel)
{
	return destination->inserted[channel];
}
