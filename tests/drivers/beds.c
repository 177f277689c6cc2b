#include "tests/drivers/bed.h"
#include "tests/drivers/usnic/card.h"

#include <string.h>

enum { LOSS_PERCENT = 2, RXE_PACKET_MAX = 4096 };

static uint64_t number_in(const char *output)
{
	char *end;
	uint64_t number = strtoull(output, &end, 10);

	require(end != output, "no number in \"%s\"", output);
	return number;
}

/* Kernel UDP and libfabric's udp share the wire, so the firewall tells them apart by port. */
static struct node *new_metered_host(const char *port_relation)
{
	struct node *node = node_new_host();

	node_shell(node,
		   "nft 'table ip tally { chain in { type filter hook input priority 0; "
		   "udp dport %s %u counter; }; }'",
		   port_relation, node_udp_port());
	node_set(node, "fabric.provider=udp");
	return node;
}

static uint64_t metered_bytes(const struct node *node)
{
	return number_in(node_shell(node, "nft list table ip tally | sed -n 's/.* bytes //p'"));
}

static struct node *new_udp_node(void)
{
	return new_metered_host("==");
}

static const char *occupy_port(struct node *node)
{
	struct sockaddr_in any = { AF_INET, htons(node_udp_port()), { INADDR_ANY }, { 0 } };

	node_enter(node);
	expect(bind(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), (struct sockaddr *)&any,
		    sizeof(any)),
	       0);
	return "in use";
}

static struct node *new_lossy_fabric_node(void)
{
	struct node *node = new_metered_host("!=");

	node_lose(node, LOSS_PERCENT);
	return node;
}

static const char *hide_providers(struct node *node)
{
	node->wrapper = "env FI_PROVIDER=tcp";
	return "libfabric lacks this provider";
}

static struct card *cards[2];

static struct card **card_of(const struct node *node)
{
	return &cards[strcmp(node->name, "node1") != 0];
}

static struct node *new_usnic_node(void)
{
	struct node *node = node_new();
	const char *path = text("%s.card", node->name);
	struct card *card = *card_of(node) = card_new(path, node->address);

	card->mtu = 9000;
	card->corrupt_every = 100 / LOSS_PERCENT;
	node->wrapper = text("env %s", card_environment(path));
	return node;
}

/* Like EFA, a card without interrupts has nothing to sleep on. */
static struct node *new_polled_usnic_node(void)
{
	struct node *node = new_usnic_node();

	(*card_of(node))->interrupts = false;
	(*card_of(node))->mtu = 1500;
	node_set(node, "fabric.send_queue=16");
	return node;
}

static uint64_t card_bytes(const struct node *node)
{
	return (*card_of(node))->bytes_received;
}

static void cut_card(const struct node *node, bool is_cut)
{
	(*card_of(node))->corrupt_every = is_cut ? 1 : 100 / LOSS_PERCENT;
}

static const char *pull_card(struct node *node)
{
	(*card_of(node))->device_count = 0;
	return "no active usnic, verbs or efa device";
}

/* The guest's two addresses are both on its one Soft-RoCE device. */
static struct node *new_guest_node(void)
{
	struct node *node = node_new();

	node->address = text("10.78.0%s", strrchr(node->address, '.'));
	return node;
}

static struct node *new_verbs_node(void)
{
	struct node *node = new_guest_node();

	node_set(node, "fabric.provider=verbs");
	return node;
}

static uint64_t rxe_bytes(const struct node *node)
{
	return RXE_PACKET_MAX *
	       number_in(shell("cat /sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts"));
}

static const char *empty_registry(struct node *node)
{
	node->wrapper = "env DAT_OVERRIDE=/dev/null";
	return "names dapl, which is unavailable";
}

#define FABRIC_DRIVER                                                                              \
	.driver = "fabric", .without_driver = "udp",                                               \
	.counters = { "fabric_packets_sent", "fabric_priority_packets_sent" }
#define USNIC_CARD                                                                                 \
	FABRIC_DRIVER, .with_udp = "auto", .device_bytes = card_bytes, .take_away = pull_card,     \
		       .cut = cut_card

static const struct bed beds[] = {
	{
		.name = "udp",
		.driver = "udp",
		.without_driver = WITH_FABRIC ? "fabric" : NULL,
		.needs_root = true,
		.counters = { "udp_packets_sent" },
		.new_node = new_udp_node,
		.device_bytes = metered_bytes,
		.take_away = occupy_port,
	},
	{
		.name = "fabric-udp",
		FABRIC_DRIVER,
		.needs_root = true,
		.new_node = new_lossy_fabric_node,
		.device_bytes = metered_bytes,
		.take_away = hide_providers,
	},
	{
		.name = "usnic",
		USNIC_CARD,
		.new_node = new_usnic_node,
	},
	{
		.name = "usnic-polled",
		USNIC_CARD,
		.new_node = new_polled_usnic_node,
	},
	{
		.name = "verbs",
		FABRIC_DRIVER,
		.with_udp = "udp,fabric",
		.new_node = new_verbs_node,
		.device_bytes = rxe_bytes,
		.take_away = hide_providers,
	},
	{
		.name = "dapl",
		.driver = "dapl",
		.without_driver = "udp",
		.with_udp = "udp,dapl",
		.counters = { "dapl_sent_messages", "dapl_sent_eager", "dapl_sent_bulk" },
		.new_node = new_guest_node,
		.device_bytes = rxe_bytes,
		.take_away = empty_registry,
	},
};

const struct bed *bed_named(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(beds); i++)
		if (!strcmp(beds[i].name, name))
			return &beds[i];
	return NULL;
}
