/* Address vectors, and the event queues that they report to. An address is a pointer. */
#include "tests/drivers/usnic/usnic.h"

#include <semaphore.h>

enum { ARP_ANSWER_US = 1000, ARP_GIVE_UP_US = 3000000, DEFAULT_EVENTS = 1024 };

struct event {
	bool failure;
	void *context;
	uint64_t data;
};

struct events {
	struct fid_eq api;
	struct fabric *fabric;
	sem_t waiting;
	struct event *entries;
	size_t size;
	_Atomic size_t head, tail;
	unsigned users;
};

struct peer {
	LIST_ENTRY(peer) entry;
	struct sockaddr_in address;
};

struct insertion {
	struct sockaddr_in *addresses;
	fi_addr_t *results;
	size_t count;
	void *context;
};

struct vector {
	struct fid_av api;
	struct domain *domain;
	bool asynchronous;
	struct events *events;
	pthread_mutex_t lock; /* only so that vector_lookup() can check addresses */
	LIST_HEAD(, peer) peers;
	_Atomic bool inserting;
	struct insertion insertion;
	pthread_t thread;
	unsigned users;
};

static void events_push(struct events *events, struct event event)
{
	demand(events->tail - events->head < events->size, "event queue overrun");
	events->entries[events->tail++ % events->size] = event;
	sem_post(&events->waiting);
}

static bool await_event(struct events *events, int timeout_ms)
{
	for (int waited_ms = 0; sem_trywait(&events->waiting) < 0; waited_ms++) {
		if (waited_ms == timeout_ms)
			return false;
		usleep(1000);
	}
	return true;
}

static ssize_t events_wait(struct fid_eq *api, uint32_t *type, void *entry, size_t len, int timeout,
			   uint64_t flags)
{
	struct events *events = CONTAINER_OF(api, struct events, api);

	demand(!flags, "flags for events are not modelled");
	demand(len >= sizeof(struct fi_eq_entry), "no room for an event");
	if (!await_event(events, timeout))
		return -FI_EAGAIN;

	struct event first = events->entries[events->head % events->size];
	if (first.failure) {
		sem_post(&events->waiting);
		return -FI_EAVAIL;
	}
	events->head++;
	*type = FI_AV_COMPLETE;
	*(struct fi_eq_entry *)entry =
		(struct fi_eq_entry){ .context = first.context, .data = first.data };
	return sizeof(struct fi_eq_entry);
}

static ssize_t events_read_error(struct fid_eq *api, struct fi_eq_err_entry *entry, uint64_t flags)
{
	struct events *events = CONTAINER_OF(api, struct events, api);

	if (sem_trywait(&events->waiting) < 0)
		return -FI_EAGAIN;

	struct event first = events->entries[events->head++ % events->size];
	demand(first.failure, "fi_eq_readerr with no error waiting");
	*entry = (struct fi_eq_err_entry){ .context = first.context,
					   .data = first.data,
					   .err = FI_EHOSTUNREACH };
	return sizeof(*entry);
}

static int events_close(struct fid *fid)
{
	struct events *events = CONTAINER_OF(fid, struct events, api.fid);

	demand(!events->users, "event queue closed while in use");
	events->fabric->users--;
	free(events->entries);
	free(events);
	return 0;
}

int events_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **api,
		void *context)
{
	static struct fi_ops base = { sizeof(base), .close = events_close };
	static struct fi_ops_eq ops = { sizeof(ops), .readerr = events_read_error,
					.sread = events_wait };

	demand(attr->wait_obj == FI_WAIT_FD || attr->wait_obj == FI_WAIT_UNSPEC,
	       "an event queue with no descriptor cannot be waited on");

	struct events *events = allocate(sizeof(*events));
	events->api = (struct fid_eq){ { FI_CLASS_EQ, context, &base }, &ops };
	events->fabric = CONTAINER_OF(fabric, struct fabric, api);
	events->fabric->users++;
	events->size = attr->size ? attr->size : DEFAULT_EVENTS;
	events->entries = allocate(events->size * sizeof(*events->entries));
	sem_init(&events->waiting, 0, 0);
	*api = &events->api;
	return 0;
}

static bool answers_arp(const struct sockaddr_in *address)
{
	return address->sin_addr.s_addr != card->silent_host;
}

static fi_addr_t add_peer(struct vector *vector, const struct sockaddr_in *address)
{
	struct peer *peer = allocate(sizeof(*peer));

	peer->address = *address;
	pthread_mutex_lock(&vector->lock);
	LIST_INSERT_HEAD(&vector->peers, peer, entry);
	pthread_mutex_unlock(&vector->lock);
	card->addresses_held++;
	return (uintptr_t)peer;
}

static void *resolve_later(void *argument)
{
	struct vector *vector = argument;
	struct insertion insertion = vector->insertion;
	size_t resolved = 0;

	usleep(ARP_ANSWER_US);
	for (size_t i = 0; i < insertion.count; i++) {
		bool answers = answers_arp(&insertion.addresses[i]);

		insertion.results[i] =
			answers ? add_peer(vector, &insertion.addresses[i]) : FI_ADDR_NOTAVAIL;
		resolved += answers;
	}
	if (resolved < insertion.count)
		usleep(ARP_GIVE_UP_US);

	bool completes = resolved == insertion.count || !card->thread_gone;
	for (size_t i = 0; completes && i < insertion.count; i++)
		if (insertion.results[i] == FI_ADDR_NOTAVAIL)
			events_push(vector->events, (struct event){ true, insertion.context, i });
	card->addresses_failed += insertion.count - resolved;
	free(insertion.addresses);
	vector->inserting = false;
	if (completes)
		events_push(vector->events, (struct event){ false, insertion.context, resolved });
	return NULL;
}

/* The real provider's thread adds to its list of addresses without a lock. */
static void demand_no_insertion(struct vector *vector)
{
	demand(!vector->inserting, "address list changed during an insertion");
	if (vector->insertion.count)
		pthread_join(vector->thread, NULL);
	vector->insertion.count = 0;
}

static int insert_later(struct vector *vector, struct insertion insertion, const void *addresses)
{
	size_t size = insertion.count * sizeof(*insertion.addresses);

	demand(vector->events, "asynchronous insertion with no event queue");
	insertion.addresses = memcpy(allocate(size), addresses, size);
	vector->insertion = insertion;
	vector->inserting = true;
	return -pthread_create(&vector->thread, NULL, resolve_later, vector);
}

static int vector_insert(struct fid_av *api, const void *names, size_t count, fi_addr_t *results,
			 uint64_t flags, void *context)
{
	struct vector *vector = CONTAINER_OF(api, struct vector, api);
	const struct sockaddr_in *addresses = names;

	demand(count && !(flags & ~FI_MORE), "bad count or flags for fi_av_insert");
	demand_no_insertion(vector);
	for (size_t i = 0; i < count; i++)
		demand(addresses[i].sin_family == AF_INET && addresses[i].sin_addr.s_addr &&
			       addresses[i].sin_port,
		       "an address that is not IPv4, or has no host or port");
	if (vector->asynchronous)
		return insert_later(vector, (struct insertion){ NULL, results, count, context },
				    names);
	for (size_t i = 0; i < count; i++) {
		demand(answers_arp(&addresses[i]), "synchronous insertion spins on a silent host");
		results[i] = add_peer(vector, &addresses[i]);
	}
	return (int)count;
}

static struct peer *find_peer(struct vector *vector, fi_addr_t address)
{
	struct peer *peer;

	pthread_mutex_lock(&vector->lock);
	LIST_FOREACH(peer, &vector->peers, entry)
		if ((uintptr_t)peer == address)
			break;
	pthread_mutex_unlock(&vector->lock);
	demand(peer, "an address that is not in the vector");
	return peer;
}

struct sockaddr_in vector_lookup(struct vector *vector, fi_addr_t address)
{
	return find_peer(vector, address)->address;
}

static void remove_peer(struct vector *vector, struct peer *peer)
{
	pthread_mutex_lock(&vector->lock);
	LIST_REMOVE(peer, entry);
	pthread_mutex_unlock(&vector->lock);
	card->addresses_held--;
	free(peer);
}

static int vector_remove(struct fid_av *api, fi_addr_t *addresses, size_t count, uint64_t flags)
{
	struct vector *vector = CONTAINER_OF(api, struct vector, api);

	demand_no_insertion(vector);
	for (size_t i = 0; i < count; i++) {
		if (addresses[i] != FI_ADDR_NOTAVAIL)
			remove_peer(vector, find_peer(vector, addresses[i]));
		addresses[i] = FI_ADDR_NOTAVAIL;
	}
	return 0;
}

static int vector_bind(struct fid *fid, struct fid *events, uint64_t flags)
{
	struct vector *vector = CONTAINER_OF(fid, struct vector, api.fid);

	demand(events->fclass == FI_CLASS_EQ && !vector->events, "a vector takes one event queue");
	vector->events = CONTAINER_OF(events, struct events, api.fid);
	vector->events->users++;
	return 0;
}

static int vector_close(struct fid *fid)
{
	struct vector *vector = CONTAINER_OF(fid, struct vector, api.fid);

	demand(!vector->users, "address vector closed while in use");
	demand_no_insertion(vector);
	for (struct peer *peer = LIST_FIRST(&vector->peers), *next; peer; peer = next) {
		next = LIST_NEXT(peer, entry);
		remove_peer(vector, peer);
	}
	if (vector->events)
		vector->events->users--;
	vector->domain->users--;
	free(vector);
	return 0;
}

int vector_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **api,
		void *context)
{
	static struct fi_ops base = { sizeof(base), .close = vector_close, .bind = vector_bind };
	static struct fi_ops_av ops = { sizeof(ops), .insert = vector_insert,
					.remove = vector_remove };

	demand(attr->type != FI_AV_TABLE && !attr->name && !(attr->flags & ~FI_EVENT),
	       "an address vector is a plain map");

	struct vector *vector = allocate(sizeof(*vector));
	vector->api = (struct fid_av){ { FI_CLASS_AV, context, &base }, &ops };
	vector->domain = CONTAINER_OF(domain, struct domain, api);
	vector->domain->users++;
	vector->asynchronous = attr->flags & FI_EVENT;
	pthread_mutex_init(&vector->lock, NULL);
	*api = &vector->api;
	return 0;
}

struct vector *vector_attach(struct fid *fid)
{
	struct vector *vector = CONTAINER_OF(fid, struct vector, api.fid);

	vector->users++;
	return vector;
}

void vector_detach(struct vector *vector)
{
	if (vector)
		vector->users--;
}
