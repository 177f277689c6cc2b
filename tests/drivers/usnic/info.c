/* The provider's entry, its devices and the hints that it accepts. */
#include "tests/drivers/usnic/usnic.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <rdma/providers/fi_prov.h>
#include <stdio.h>
#include <sys/mman.h>

enum { DEFAULT_IOV_LIMIT = 4, IOV_LIMIT_MAX = 8, INJECT_MAX = 950, NAME_LEN = 32 };

struct card *card;

struct name {
	char text[NAME_LEN];
};

void punish(const char *misuse)
{
	fprintf(stderr, "usnic: %s\n", misuse);
	abort();
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	demand(memory, "out of memory");
	return memory;
}

static struct name domain_name(unsigned device)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), "usnic_%u", device);
	return name;
}

static struct name fabric_name(unsigned device)
{
	struct in_addr subnet = { card->addresses[device].s_addr & htonl(IN_CLASSC_NET) };
	struct name name;

	snprintf(name.text, sizeof(name.text), "%s/24", inet_ntoa(subnet));
	return name;
}

unsigned device_named(const char *name)
{
	for (unsigned device = 0; device < card->device_count; device++)
		if (!strcmp(name, domain_name(device).text) ||
		    !strcmp(name, fabric_name(device).text))
			return device;
	punish("no device has that name");
}

static void check_domain_hints(const struct fi_domain_attr *hints)
{
	demand(hints->threading == FI_THREAD_UNSPEC || hints->threading == FI_THREAD_DOMAIN ||
		       hints->threading == FI_THREAD_COMPLETION,
	       "refused hint: threading");
	demand(hints->data_progress != FI_PROGRESS_AUTO, "refused hint: data_progress");
	demand(hints->resource_mgmt != FI_RM_ENABLED, "refused hint: resource_mgmt");
	demand(hints->av_type != FI_AV_TABLE, "refused hint: av_type");
	demand(!(hints->caps & ~FI_REMOTE_COMM), "refused hint: domain caps");
	demand((hints->mr_mode & USNIC_MR_MODE) == USNIC_MR_MODE, "refused hint: mr_mode");
}

static size_t message_max(void)
{
	return card->mtu - IP_UDP_HEADERS_LEN + PREFIX_LEN;
}

static void check_hints(uint32_t version, const struct fi_info *hints)
{
	demand(version >= FI_VERSION(1, 5) && hints && hints->mode & FI_MSG_PREFIX,
	       "only prefix mode, from API 1.5, is modelled");
	demand(!((hints->caps | hints->tx_attr->caps | hints->rx_attr->caps) & ~USNIC_CAPS),
	       "refused hint: caps");
	demand(hints->ep_attr->type == FI_EP_UNSPEC || hints->ep_attr->type == FI_EP_DGRAM,
	       "refused hint: endpoint type");
	demand(hints->addr_format == FI_FORMAT_UNSPEC || hints->addr_format == FI_SOCKADDR ||
		       hints->addr_format == FI_SOCKADDR_IN,
	       "refused hint: addr_format");
	demand(hints->ep_attr->max_msg_size <= message_max(), "refused hint: max_msg_size");
	demand(hints->tx_attr->inject_size <= INJECT_MAX, "refused hint: inject_size");
	demand(!hints->tx_attr->msg_order && !hints->rx_attr->msg_order, "refused hint: msg_order");
	check_domain_hints(hints->domain_attr);
}

/* A queue takes size * iov_limit descriptors, and one that is left out gets all the rest. */
static void fill_queue(size_t *size, size_t *iov_limit, size_t size_hint, size_t iov_hint)
{
	demand(iov_hint <= IOV_LIMIT_MAX, "refused hint: iov_limit");
	demand(size_hint * MAX(iov_hint, 1U) <= DESCRIPTORS_MAX, "refused hint: queue size");
	if (!iov_hint)
		iov_hint = size_hint ? DESCRIPTORS_MAX / size_hint : DEFAULT_IOV_LIMIT;
	*iov_limit = iov_hint;
	*size = size_hint ? size_hint : DESCRIPTORS_MAX / iov_hint;
}

/* Every fi_info shares one description of the card. */
static int nic_close(struct fid *fid)
{
	return 0;
}

static int nic_control(struct fid *fid, int command, void *copy)
{
	*(struct fid **)copy = fid;
	return 0;
}

static struct fi_ops nic_ops = { sizeof(nic_ops), .close = nic_close, .control = nic_control };
static struct fi_link_attr nic_link = { .speed = CARD_SPEED_MBPS, .state = FI_LINK_UP };
static struct fid_nic nic = { { FI_CLASS_NIC, .ops = &nic_ops }, .link_attr = &nic_link };

static struct fi_info *describe(unsigned device, const struct fi_info *hints)
{
	struct fi_info *info = fi_allocinfo();
	struct sockaddr_in *source = allocate(sizeof(*source));

	demand(info, "out of memory");
	*source = (struct sockaddr_in){ AF_INET, .sin_addr = card->addresses[device] };
	info->caps = USNIC_CAPS;
	info->mode = FI_MSG_PREFIX;
	info->addr_format = FI_SOCKADDR_IN;
	info->src_addr = source;
	info->src_addrlen = sizeof(*source);
	info->nic = &nic;
	info->fabric_attr->name = strdup(fabric_name(device).text);
	info->domain_attr->name = strdup(domain_name(device).text);
	info->domain_attr->mr_mode = USNIC_MR_MODE;
	*info->ep_attr = (struct fi_ep_attr){ .type = FI_EP_DGRAM,
					      .protocol = FI_PROTO_UDP,
					      .max_msg_size = message_max(),
					      .msg_prefix_size = PREFIX_LEN };
	fill_queue(&info->tx_attr->size, &info->tx_attr->iov_limit, hints->tx_attr->size,
		   hints->tx_attr->iov_limit);
	fill_queue(&info->rx_attr->size, &info->rx_attr->iov_limit, hints->rx_attr->size,
		   hints->rx_attr->iov_limit);
	return info;
}

int usnic_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		  const struct fi_info *hints, struct fi_info **list)
{
	if (!card)
		return -FI_ENODATA;
	demand(!node && !service, "a node or service is not modelled");
	check_hints(version, hints);
	for (unsigned device = 0; device < card->device_count; device++) {
		*list = describe(device, hints);
		list = &(*list)->next;
	}
	return 0;
}

static void map_card(const char *path)
{
	AUTO_CLOSE int file = open(path, O_RDWR | O_CLOEXEC);

	card = mmap(NULL, sizeof(*card), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	demand(card != MAP_FAILED, "cannot map $USNIC_CARD");
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void)
{
	/* Of two providers with one name, libfabric takes the higher version. */
	static struct fi_provider provider = { .name = "usnic",
					       .version = FI_VERSION(9999, 0),
					       .fi_version = FI_VERSION(1, 17),
					       .getinfo = usnic_getinfo,
					       .fabric = usnic_fabric };
	const char *path = getenv("USNIC_CARD");

	if (path)
		map_card(path);
	return &provider;
}
