#include "daemon/drivers/fabric/endpoint.h"

#include "daemon/base/util.h"
#include "daemon/drivers/fabric/completions.h"
#include "daemon/drivers/fabric/pool.h"

#include <assert.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

enum {
	BURST_MAX = 64,
	/* verbs reports every failure to post as "try again", so the tries are bounded. */
	REFUSALS_MAX = 1000,
};

struct send_slot {
	struct fi_context2 context; /* first, and the provider's while posted */
	struct destination *to;	    /* NULL while the slot is free */
	size_t len;
};

struct receive_slot {
	struct fi_context2 context; /* likewise */
	struct receive_slot *next_idle;
};

/* A ring. The @held slots before @next are filled and not yet posted. */
struct sends {
	struct completions completions;
	struct pool pool;
	struct send_slot *slots;
	size_t next, held, posted;
	size_t prefix_len, claimed_len;
	unsigned refusals;
	bool stalled; /* a claim has failed since the last endpoint_prepare_sleep() */
};

struct receives {
	struct completions completions;
	struct pool pool;
	struct receive_slot *slots, *idle;
	size_t prefix_len;
	int wait_fd;
};

struct endpoint {
	struct endpoint_plan plan;
	struct fid_ep *ep;
	struct sends sends;
	struct receives receives;
};

static void free_slot(struct send_slot *slot)
{
	destination_release(slot->to);
	slot->to = NULL;
}

static bool reap_sends(struct endpoint *endpoint)
{
	struct sends *sends = &endpoint->sends;
	size_t count = sends->posted ? completions_read(&sends->completions) : 0;

	for (size_t i = 0; i < count; i++)
		free_slot(sends->completions.batch[i].op_context);
	sends->posted -= count;
	if (sends->completions.failure)
		endpoint->plan.counters->fabric_send_errors += count;
	return count;
}

static size_t free_run(const struct endpoint *endpoint)
{
	const struct sends *sends = &endpoint->sends;
	size_t limit = MIN((size_t)BURST_MAX, endpoint->plan.depths.send - sends->next), run = 0;

	while (run < limit && !sends->slots[sends->next + run].to)
		run++;
	return run;
}

bool endpoint_claim(struct endpoint *endpoint, size_t packet_len, struct burst *burst)
{
	struct sends *sends = &endpoint->sends;

	assert(packet_len + sends->prefix_len <= sends->pool.stride);
	if (sends->slots[sends->next].to)
		reap_sends(endpoint);
	*burst = (struct burst){ .base = pool_packet(&sends->pool, sends->next),
				 .stride = sends->pool.stride,
				 .capacity = (unsigned)free_run(endpoint) };
	sends->claimed_len = packet_len;
	if (burst->capacity)
		return true;
	endpoint->plan.counters->fabric_send_stalls++;
	sends->stalled = true;
	return false;
}

static ssize_t post_send(struct endpoint *endpoint, struct send_slot *slot)
{
	struct sends *sends = &endpoint->sends;
	struct fabric_counters *counters = endpoint->plan.counters;
	enum channel channel = endpoint->plan.channel;
	uint8_t *packet = pool_packet(&sends->pool, slot - sends->slots);
	ssize_t error =
		fi_send(endpoint->ep, packet - sends->prefix_len, sends->prefix_len + slot->len,
			sends->pool.descriptor, destination_address(slot->to, channel), slot);

	if (error)
		return error;
	sends->posted++;
	sends->refusals = 0;
	counters->fabric_packets_sent++;
	counters->fabric_priority_packets_sent += channel == CHANNEL_PRIORITY;
	counters->fabric_bytes_sent += slot->len;
	return 0;
}

void endpoint_flush(struct endpoint *endpoint)
{
	struct sends *sends = &endpoint->sends;
	size_t depth = endpoint->plan.depths.send;

	for (; sends->held; sends->held--) {
		struct send_slot *slot = &sends->slots[(sends->next + depth - sends->held) % depth];
		ssize_t error = post_send(endpoint, slot);

		if (error == -FI_EAGAIN && sends->refusals < REFUSALS_MAX) {
			sends->refusals++;
			return;
		}
		if (error) {
			endpoint->plan.counters->fabric_send_errors++;
			free_slot(slot);
		}
	}
}

void endpoint_send(struct endpoint *endpoint, struct destination *to, unsigned count,
		   size_t last_len)
{
	struct sends *sends = &endpoint->sends;

	for (unsigned i = 0; i < count; i++) {
		struct send_slot *slot = &sends->slots[sends->next + i];

		slot->to = destination_hold(to);
		slot->len = i + 1 < count ? sends->claimed_len : last_len;
	}
	sends->next = (sends->next + count) % endpoint->plan.depths.send;
	sends->held += count;
	endpoint_flush(endpoint);
}

static void make_idle(struct receives *receives, struct receive_slot *slot)
{
	slot->next_idle = receives->idle;
	receives->idle = slot;
}

/* Rings the device's doorbell once, with the last buffer. */
static int post_receives(struct endpoint *endpoint)
{
	struct receives *receives = &endpoint->receives;

	for (struct receive_slot *slot; (slot = receives->idle); receives->idle = slot->next_idle) {
		uint8_t *packet = pool_packet(&receives->pool, slot - receives->slots);
		struct iovec room = { packet - receives->prefix_len,
				      receives->prefix_len + endpoint->plan.rail->info.packet_max };
		struct fi_msg message = { .msg_iov = &room,
					  .desc = &receives->pool.descriptor,
					  .iov_count = 1,
					  .addr = FI_ADDR_UNSPEC,
					  .context = slot };
		ssize_t error = fi_recvmsg(endpoint->ep, &message,
					   FI_COMPLETION | (slot->next_idle ? FI_MORE : 0));

		if (error)
			return (int)error;
	}
	return 0;
}

static void deliver(struct endpoint *endpoint, const struct fi_cq_msg_entry *done,
		    struct rail_receiver *receiver)
{
	struct receives *receives = &endpoint->receives;
	struct receive_slot *slot = done->op_context;

	if (done->len <= receives->prefix_len)
		return;

	size_t len = done->len - receives->prefix_len;
	struct arrival arrival = { .bytes = pool_packet(&receives->pool, slot - receives->slots),
				   .len = len,
				   .packet_len = len };
	endpoint->plan.counters->fabric_packets_received++;
	endpoint->plan.counters->fabric_bytes_received += len;
	receiver->receive(receiver, &arrival);
}

static size_t receive_batch(struct endpoint *endpoint, struct rail_receiver *receiver)
{
	struct completions *completions = &endpoint->receives.completions;
	size_t count = completions_read(completions);

	for (size_t i = 0; i < count; i++) {
		if (completions->failure)
			endpoint->plan.counters->fabric_receive_errors++;
		else
			deliver(endpoint, &completions->batch[i], receiver);
		make_idle(&endpoint->receives, completions->batch[i].op_context);
	}
	return count;
}

bool endpoint_poll(struct endpoint *endpoint, struct rail_receiver *receiver)
{
	size_t received = 0, count;

	/* The udp provider gives one packet a read, however many wait. */
	while (received < COMPLETION_BATCH && (count = receive_batch(endpoint, receiver)))
		received += count;
	post_receives(endpoint);

	bool reaped = reap_sends(endpoint);
	endpoint_flush(endpoint);
	return received || reaped;
}

bool endpoint_prepare_sleep(struct endpoint *endpoint, struct fid_fabric *fabric)
{
	struct fid *queue = &endpoint->receives.completions.queue->fid;
	bool sending = endpoint->sends.stalled || endpoint->sends.held;

	/* Send completions wake nobody, so stay up while someone waits for one. */
	endpoint->sends.stalled = false;
	if (sending)
		return false;
	return endpoint->receives.wait_fd < 0 || fi_trywait(fabric, &queue, 1) != -FI_EAGAIN;
}

/* The two directions have a queue each: udp would let receives overrun a shared one. */
static int open_queues(struct endpoint *endpoint)
{
	const struct endpoint_plan *plan = &endpoint->plan;
	int error = completions_open(&endpoint->sends.completions, plan->provider, plan->domain,
				     plan->depths.send, false);

	if (error)
		return error;
	return completions_open(&endpoint->receives.completions, plan->provider, plan->domain,
				plan->depths.receive, true);
}

static int open_ep(struct endpoint *endpoint)
{
	return fi_endpoint(endpoint->plan.domain, endpoint->plan.info, &endpoint->ep, NULL);
}

static int enable(struct endpoint *endpoint)
{
	struct fid *receives = &endpoint->receives.completions.queue->fid;
	int error = fi_ep_bind(endpoint->ep, addresses_fid(endpoint->plan.addresses), 0);

	if (!error)
		error = fi_ep_bind(endpoint->ep, &endpoint->sends.completions.queue->fid,
				   FI_TRANSMIT);
	if (!error)
		error = fi_ep_bind(endpoint->ep, receives, FI_RECV);
	if (error)
		return error;
	/* usnic has no descriptor before the queue is bound. */
	if (fi_control(receives, FI_GETWAIT, &endpoint->receives.wait_fd))
		endpoint->receives.wait_fd = -1;
	return fi_enable(endpoint->ep);
}

/* Both channels receive into full-size buffers: after a restart a stale data packet can find the
 * priority endpoint, and on verbs a packet that is too long can break the queue pair. */
static int open_pools(struct endpoint *endpoint)
{
	const struct endpoint_plan *plan = &endpoint->plan;
	size_t packet_max = plan->rail->info.packet_max;
	int error = pool_open(&endpoint->sends.pool, plan->domain, plan->info, plan->depths.send,
			      plan->channel == CHANNEL_DATA ? packet_max : PRIORITY_PACKET_MAX);

	return error ? error
		     : pool_open(&endpoint->receives.pool, plan->domain, plan->info,
				 plan->depths.receive, packet_max);
}

static int open_slots(struct endpoint *endpoint)
{
	const struct endpoint_plan *plan = &endpoint->plan;
	struct sends *sends = &endpoint->sends;
	struct receives *receives = &endpoint->receives;

	receives->prefix_len = plan->info->ep_attr->msg_prefix_size;
	sends->prefix_len = plan->provider->prefix_on_wire ? 0 : receives->prefix_len;
	sends->slots = calloc(plan->depths.send, sizeof(*sends->slots));
	receives->slots = calloc(plan->depths.receive, sizeof(*receives->slots));
	if (!sends->slots || !receives->slots)
		return -FI_ENOMEM;
	for (size_t i = plan->depths.receive; i--;)
		make_idle(receives, &receives->slots[i]);
	return post_receives(endpoint);
}

int endpoint_open(struct endpoint **endpoint, const struct endpoint_plan *plan, const char **step)
{
	static const struct {
		int (*run)(struct endpoint *endpoint);
		const char *name;
	} steps[] = {
		{ open_queues, "open a completion queue" },
		{ open_ep, "open an endpoint" },
		{ enable, "enable an endpoint" },
		{ open_pools, "register buffers (see the limit on locked memory)" },
		{ open_slots, "post receive buffers" },
	};
	struct endpoint *new = calloc(1, sizeof(*new));

	*step = "allocate an endpoint";
	if (!new)
		return -FI_ENOMEM;
	new->plan = *plan;
	for (size_t i = 0; i < COUNT_OF(steps); i++) {
		int error = steps[i].run(new);

		if (error) {
			*step = steps[i].name;
			endpoint_close(new);
			return error;
		}
	}
	*endpoint = new;
	return 0;
}

void endpoint_close(struct endpoint *endpoint)
{
	if (!endpoint)
		return;

	struct sends *sends = &endpoint->sends;
	struct receives *receives = &endpoint->receives;

	if (endpoint->ep)
		fi_close(&endpoint->ep->fid);
	completions_close(&sends->completions);
	completions_close(&receives->completions);
	for (size_t i = 0; sends->slots && i < endpoint->plan.depths.send; i++)
		if (sends->slots[i].to)
			free_slot(&sends->slots[i]);
	pool_close(&sends->pool);
	pool_close(&receives->pool);
	free(sends->slots);
	free(receives->slots);
	free(endpoint);
}

int endpoint_name(const struct endpoint *endpoint, void *name, size_t *len)
{
	return fi_getname(&endpoint->ep->fid, name, len);
}

int endpoint_wait_fd(const struct endpoint *endpoint)
{
	return endpoint->receives.wait_fd;
}

int endpoint_fault(const struct endpoint *endpoint)
{
	int fault = endpoint->receives.completions.fault;

	return fault ? fault : endpoint->sends.completions.fault;
}
