/* libfabric's reliable datagrams over its udp provider, between two ranks, with a window of sends
 * and of receives posted. Messages are read in the posted buffers, and only their stamps are
 * copied to them, which favours libfabric. */
#include "tests/bench/worker.h"

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

enum { WINDOW = 64, NAME_MAX_LEN = 256 };

struct slot {
	struct fi_context2 context;
	char *buf;
	bool posted;
};

static struct slot sends[WINDOW], receives[WINDOW];
static struct fid_ep *ep;
static struct fid_cq *completions;
static fi_addr_t peer;
static size_t size, inject_max, sent, received;

static void progress(void)
{
	struct fi_cq_entry done[16];
	ssize_t count = fi_cq_read(completions, done, COUNT_OF(done));

	MUST(count > 0 || count == -FI_EAGAIN);
	for (ssize_t i = 0; i < count; i++)
		((struct slot *)done[i].op_context)->posted = false;
}

/* For a loop around a call: whether its @result means to call again. */
static bool refused(ssize_t result)
{
	MUST(!result || result == -FI_EAGAIN);
	if (result)
		progress();
	return result;
}

static struct slot *await_slot(struct slot *slot)
{
	while (slot->posted)
		progress();
	return slot;
}

static void send_message(int to, const void *buf, size_t len)
{
	if (len <= inject_max) {
		while (refused(fi_inject(ep, buf, len, peer)))
			;
		return;
	}

	struct slot *slot = await_slot(&sends[sent++ % WINDOW]);
	memcpy(slot->buf, buf, TIMED_LEN);
	memcpy(slot->buf + len - STAMP_LEN, (const char *)buf + len - STAMP_LEN, STAMP_LEN);
	slot->posted = true;
	while (refused(fi_send(ep, slot->buf, len, NULL, peer, slot)))
		;
}

static size_t view(const void **buf)
{
	*buf = await_slot(&receives[received % WINDOW])->buf;
	return size;
}

static void post_receive(void)
{
	struct slot *slot = &receives[received++ % WINDOW];

	slot->posted = true;
	while (refused(fi_recv(ep, slot->buf, size, NULL, FI_ADDR_UNSPEC, slot)))
		;
}

static struct fid_av *open_endpoint(const char *host)
{
	struct fi_cq_attr queue = { .size = 1024, .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *addresses;

	hints->caps = FI_MSG;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->fabric_attr->prov_name = strdup("udp;ofi_rxd");
	MUST(!fi_getinfo(FI_VERSION(1, 17), host, NULL, FI_SOURCE, hints, &info));
	MUST(!fi_fabric(info->fabric_attr, &fabric, NULL) &&
	     !fi_domain(fabric, info, &domain, NULL));
	MUST(!fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &addresses, NULL));
	MUST(!fi_cq_open(domain, &queue, &completions, NULL) &&
	     !fi_endpoint(domain, info, &ep, NULL));
	MUST(!fi_ep_bind(ep, &addresses->fid, 0));
	MUST(!fi_ep_bind(ep, &completions->fid, FI_TRANSMIT | FI_RECV) && !fi_enable(ep));
	inject_max = info->tx_attr->inject_size;
	return addresses;
}

struct wire wire_open(const struct party *party)
{
	char(*names)[NAME_MAX_LEN] = party_share("names", 2 * sizeof(*names));
	struct fid_av *addresses = open_endpoint(party_host(party, party->rank));

	size = party->size;
	for (size_t i = 0; i < WINDOW; i++) {
		sends[i].buf = memset(zeroed(1, size), FILLER, size);
		receives[i].buf = zeroed(1, size);
		post_receive();
	}
	MUST(!fi_getname(&ep->fid, names[party->rank], &(size_t){ NAME_MAX_LEN }));
	party_meet();
	MUST(fi_av_insert(addresses, names[!party->rank], 1, &peer, 0, NULL) == 1);
	return (struct wire){ send_message, .view = view, .release = post_receive,
			      .progress = progress };
}
