#include "tests/provider/party.h"

#include <sys/mman.h>

enum { PARTIES_MAX = 8, MOMENT_MS = 50 };

static struct party parties[PARTIES_MAX];
static size_t party_count;

struct fi_info *hints_new(void)
{
	static struct fi_info *newest;
	struct fi_info *hints = fi_allocinfo();

	require(hints, "out of memory");
	hints->next = newest;
	newest = hints;
	hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_MULTI_RECV |
		      FI_SOURCE;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("xport");
	return hints;
}

static struct fid_cntr *bind_counter(struct party *party, uint64_t flags)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fid_cntr *counter;

	expect(fi_cntr_open(party->domain, &attr, &counter, NULL), 0);
	expect(fi_ep_bind(party->ep, &counter->fid, flags), 0);
	return counter;
}

struct party *party_open_with(const struct node *node, const struct fi_info *hints,
			      uint64_t bind_flags)
{
	require(party_count < PARTIES_MAX, "too many parties");

	struct party *party = &parties[party_count++];
	struct fi_av_attr av = { .type = party_count % 2 ? FI_AV_TABLE : FI_AV_MAP };
	struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD };
	size_t len = sizeof(party->name);

	setenv("XPORT_SOCKET", node->socket, 1);
	expect(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &party->info), 0);
	expect(fi_fabric(party->info->fabric_attr, &party->fabric, NULL), 0);
	expect(fi_domain(party->fabric, party->info, &party->domain, NULL), 0);
	expect(fi_av_open(party->domain, &av, &party->av, NULL), 0);
	expect(fi_cq_open(party->domain, &cq, &party->cq, NULL), 0);
	expect(fi_endpoint(party->domain, party->info, &party->ep, NULL), 0);
	expect(fi_ep_bind(party->ep, &party->av->fid, 0), 0);
	expect(fi_ep_bind(party->ep, &party->cq->fid, FI_TRANSMIT | FI_RECV | bind_flags), 0);
	party->transmitted = bind_counter(party, FI_SEND | FI_READ | FI_WRITE);
	party->received = bind_counter(party, FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE);
	expect(fi_enable(party->ep), 0);
	expect(fi_getname(&party->ep->fid, party->name, &len), 0);
	return party;
}

struct party *party_open(const struct node *node)
{
	return party_open_with(node, hints_new(), 0);
}

void party_close(struct party *party)
{
	expect(fi_close(&party->cq->fid), -FI_EBUSY);
	expect(fi_close(&party->ep->fid), 0);
	expect(fi_close(&party->transmitted->fid), 0);
	expect(fi_close(&party->received->fid), 0);
	expect(fi_close(&party->cq->fid), 0);
	expect(fi_close(&party->domain->fid), -FI_EBUSY);
	expect(fi_close(&party->av->fid), 0);
	expect(fi_close(&party->domain->fid), 0);
	expect(fi_close(&party->fabric->fid), 0);
	fi_freeinfo(party->info);
	*party = (struct party){ 0 };
}

fi_addr_t party_insert(struct party *party, const char *name)
{
	fi_addr_t index;

	expect(fi_av_insert(party->av, name, 1, &index, 0, NULL), 1);
	return index;
}

struct parties parties_open(int placement)
{
	struct node *node_a = node_start(node_new());
	struct node *node_b = placement == ONE_NODE ? node_a : node_start(node_new());
	struct parties two = { party_open(node_a), party_open(node_b), node_a, node_b };

	expect(party_insert(two.a, two.b->name), PEER);
	expect(party_insert(two.b, two.a->name), PEER);
	return two;
}

void parties_close(struct parties two)
{
	party_close(two.a);
	party_close(two.b);
}

void parties_progress(void)
{
	for (size_t i = 0; i < party_count; i++)
		if (parties[i].cq)
			fi_cq_read(parties[i].cq, NULL, 0);
}

struct fi_cq_err_entry party_next(struct party *party)
{
	struct fi_cq_err_entry entry = { 0 };
	ssize_t r;

	for (uint64_t since_ms = now_ms();
	     (r = fi_cq_readfrom(party->cq, &entry, 1, &party->source)) == -FI_EAGAIN;
	     parties_progress())
		require(now_ms() - since_ms < PATIENCE_MS, "nothing completed");
	expect(r == -FI_EAVAIL ? fi_cq_readerr(party->cq, &entry, 0) : r, 1);
	return entry;
}

struct fi_cq_err_entry party_expect(struct party *party, const void *context, int error)
{
	struct fi_cq_err_entry entry = party_next(party);

	require(entry.op_context == context && entry.err == error,
		"%p ended with %d, not %p with %d", entry.op_context, entry.err, context, error);
	return entry;
}

void party_expect_nothing(struct party *party)
{
	struct fi_cq_tagged_entry entry;

	for (uint64_t since_ms = now_ms(); now_ms() - since_ms < MOMENT_MS; sleep_ms(1))
		parties_progress();
	expect(fi_cq_read(party->cq, &entry, 1), -FI_EAGAIN);
}

void *patterned(size_t len, uint64_t seed)
{
	void *memory =
		mmap(NULL, len + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap: %m");
	pattern_fill(memory, len, seed);
	return memory;
}

void *numbered(size_t number)
{
	return (void *)(number + 1);
}
