#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/crypto/key.h"
#include "daemon/net/hardware.h"
#include "daemon/net/inspect.h"
#include "daemon/net/interfaces.h"
#include "daemon/net/own_addresses.h"
#include "daemon/net/policy.h"
#include "daemon/net/poller.h"

#include <errno.h>
#include <sys/random.h>

struct net {
	const struct config *config;
	struct event_base *events;
	struct stream_host *host;
	uint64_t node_id;
	struct node_addresses own;
	uint64_t own_version;
	struct discovery discovery;
	struct hardware hardware; /* the control thread's during a search */
	struct job search;
	bool search_due;
	char fingerprints[KEYS_MAX][KEY_FINGERPRINT_LEN + 1];
	size_t key_count;
	struct udp_policy udp_policy;

	/* These are empty while the network is closed. */
	struct mesh *mesh;
	struct rail *home;
	struct devices interfaces, devices; /* the kernel's, and the hardware drivers' */
	struct poller poller;
};

static void fill_from_kernel(struct mesh_random *random, void *bytes, size_t len)
{
	/* Keys must never come from anything less. */
	if (getrandom(bytes, len, 0) != (ssize_t)len)
		abort();
}

static struct mesh_random kernel_random = { fill_from_kernel };

static bool encrypts(const struct config *config)
{
	return config->net.security == SECURITY_ENCRYPT;
}

static struct mesh_settings mesh_settings_of(const struct config *config)
{
	return (struct mesh_settings){
		.peer_timeout_ns = config->net.peer_timeout_ns,
		.idle_timeout_ns = config->net.idle_timeout_ns,
		.rekey_interval_ns = config->net.rekey_interval_ns,
		.encrypt = encrypts(config),
		.udp_data = policy_allows_driver(config, DRIVER_UDP),
		.compare_subnet = config->net.compare_subnet,
	};
}

static void sync_interfaces(struct net *net, const struct config *config)
{
	if (net->mesh && policy_allows_driver(config, DRIVER_UDP))
		interfaces_sync(&net->interfaces, net->mesh, net->home,
				&net->discovery.survey.addresses, config);
}

static void find_own_addresses(struct net *net)
{
	struct node_addresses own =
		own_addresses(&net->discovery.survey.addresses, net->config, net->mesh);

	net->own_version += memcmp(&own, &net->own, sizeof(own)) != 0;
	net->own = own;
}

static void close_network(struct net *net)
{
	poller_clear(&net->poller);
	if (net->mesh)
		mesh_free(net->mesh);
	devices_clear(&net->devices);
	devices_clear(&net->hardware.devices);
	devices_clear(&net->interfaces);
	if (net->home)
		net->home->ops->close(net->home);
	net->mesh = NULL;
	net->home = NULL;
	net->key_count = 0;
}

static int out_of_memory(void)
{
	log_error("cannot open the network: %s", strerror(ENOMEM));
	return -ENOMEM;
}

static int use_keys(struct net *net, const struct keyring *ring)
{
	if (!ring->count)
		return 0;
	if (mesh_set_keys(net->mesh, ring->keys, ring->count) < 0)
		return out_of_memory();
	for (size_t i = 0; i < ring->count; i++)
		memcpy(net->fingerprints[i], ring->keys[i].fingerprint, KEY_FINGERPRINT_LEN + 1);
	net->key_count = ring->count;
	log_info("offering key %s, and accepting %zu in all", net->fingerprints[0], ring->count);
	return 0;
}

static int offer_hardware(struct net *net)
{
	struct device *device;
	int error = 0;

	TAILQ_CONCAT(&net->devices, &net->hardware.devices, entry);
	TAILQ_FOREACH(device, &net->devices, entry) {
		if (!device->rail || !device_offer(device, net->mesh))
			continue;
		log_info("using %s device %s", device->driver, device->name);
		if (poller_add(&net->poller, device->rail, net->events) < 0)
			error = out_of_memory();
	}
	return error;
}

/* Data takes kernel UDP, or waits, until the search is over. */
static void withdraw_hardware(struct net *net)
{
	struct device *device;

	TAILQ_FOREACH(device, &net->devices, entry) {
		if (device->rail) {
			mesh_remove_rail(net->mesh, device->rail);
			poller_remove(&net->poller, device->rail);
		}
	}
	TAILQ_CONCAT(&net->hardware.devices, &net->devices, entry);
}

static bool uses_hardware(const struct net *net)
{
	const struct device *device;

	TAILQ_FOREACH(device, &net->devices, entry)
		if (device->rail)
			return true;
	return false;
}

static void run_search(struct job *job)
{
	hardware_search(&CONTAINER_OF(job, struct net, search)->hardware, false);
}

static void finish_search(struct job *job)
{
	struct net *net = CONTAINER_OF(job, struct net, search);

	offer_hardware(net);
	discovery_resume(&net->discovery);
}

static void on_survey(struct discovery *discovery, bool gained_address)
{
	struct net *net = CONTAINER_OF(discovery, struct net, discovery);

	sync_interfaces(net, net->config);
	find_own_addresses(net);
	if (!net->mesh ||
	    !(net->search_due ||
	      hardware_may_have_grown(&net->hardware, gained_address && !uses_hardware(net))))
		return;
	net->search_due = false;
	withdraw_hardware(net);
	discovery_pause(discovery);
	job_queue_submit(discovery->queue, &net->search);
}

/* Whether this is net_open()'s call of net_reload(), before the loop runs. */
static bool is_starting(const struct net *net)
{
	return !net->config;
}

/* At the start a failure stops the daemon. Later, the loop must not wait for the search. */
static int find_hardware(struct net *net)
{
	if (is_starting(net))
		return hardware_search(&net->hardware, false) ?: offer_hardware(net);
	net->search_due = true;
	return 0;
}

static bool excludes(struct udp_policy *policy, const char *interface, const struct ip *ip)
{
	const struct net *net = CONTAINER_OF(policy, struct net, udp_policy);

	return policy_excludes(net->config, &net->discovery.survey.addresses, interface, ip);
}

static int open_network(struct net *net, const struct config *config, const struct keyring *ring)
{
	struct udp_settings udp = policy_udp_settings(config);
	struct mesh_settings settings = mesh_settings_of(config);

	if (config->net.include.count || config->net.exclude.count)
		udp.policy = &net->udp_policy;
	int error = udp_open(&net->home, &udp);
	if (error)
		return error;
	net->mesh = mesh_new(&settings, net->home, net->host, net->node_id, &kernel_random);
	error = net->mesh ? use_keys(net, ring) : out_of_memory();
	if (!error)
		error = find_hardware(net);
	if (!error && poller_add(&net->poller, net->home, net->events) < 0)
		error = out_of_memory();
	if (error) {
		close_network(net);
		return error;
	}
	sync_interfaces(net, config);
	if (settings.encrypt)
		log_info("listening on UDP port %u", udp.port);
	else
		log_warning("listening on UDP port %u in clear text, and trusting whoever reaches "
			    "it (net.security = none)",
			    udp.port);
	return 0;
}

/* Leaves @ring empty in clear text, and where a closed network finds no key file. */
static int read_keys(const struct net *net, const struct config *config, struct keyring *ring)
{
	struct key_error cause;
	int error = encrypts(config) ? keyring_load(ring, config->net.key_source,
						    config->net.key_file, &cause)
				     : 0;

	if (!error || (error == -ENOENT && !net->mesh))
		return 0;
	log_error("%s (net.key_file)%s", cause.text, net->mesh ? "; keeping the keys in use" : "");
	return error;
}

static int apply(struct net *net, const struct config *config, const struct keyring *ring)
{
	if (net->mesh) {
		struct mesh_settings settings = mesh_settings_of(config);
		int error = use_keys(net, ring);

		if (!error)
			mesh_configure(net->mesh, &settings);
		return error;
	}
	if (ring->count || !encrypts(config))
		return open_network(net, config, ring);
	log_info("no key in %s, so no network port is open%s", config->net.key_file,
		 key_file_is_null(config->net.key_file) ? "" : "; `xportctl keygen` makes one");
	return is_starting(net) && config->net.drivers ? hardware_search(&net->hardware, true) : 0;
}

int net_reload(struct net *net, const struct config *config)
{
	struct keyring ring = { 0 };
	int error = read_keys(net, config, &ring);

	if (!error)
		error = apply(net, config, &ring);
	if (!error && !is_starting(net))
		discovery_request(&net->discovery);
	if (!error) {
		net->config = config;
		find_own_addresses(net);
	}
	explicit_bzero(&ring, sizeof(ring));
	return error;
}

int net_open(struct net **opened, const struct config *config, struct event_base *events,
	     struct stream_host *host, uint64_t node_id)
{
	struct net *net = malloc(sizeof(*net));

	if (!net)
		return out_of_memory();
	*net = (struct net){
		.events = events,
		.host = host,
		.node_id = node_id,
		.udp_policy = { excludes },
		.search = { run_search, finish_search },
	};
	hardware_init(&net->hardware, config, &net->discovery.survey);
	TAILQ_INIT(&net->devices);
	TAILQ_INIT(&net->interfaces);

	int error = discovery_open(&net->discovery, events, on_survey);
	if (error)
		log_error("cannot list this host's addresses: %s", strerror(-error));
	else
		error = net_reload(net, config);
	if (error) {
		net_close(net);
		return error;
	}
	*opened = net;
	return 0;
}

void net_close(struct net *net)
{
	discovery_close(&net->discovery);
	close_network(net);
	free(net);
}

struct mesh *net_mesh(const struct net *net)
{
	return net->mesh;
}

bool net_is_local(struct net *net, const struct ip *ip)
{
	struct udp_settings udp = policy_udp_settings(net->config);
	enum udp_cover cover = udp_covers(&udp, ip);

	if (cover != COVER_WILDCARD)
		return cover == COVER_LISTED;
	return discovery_is_local(&net->discovery, ip);
}

struct node_addresses net_own_addresses(const struct net *net)
{
	return net->own;
}

uint64_t net_addresses_version(const struct net *net)
{
	return net->own_version;
}

bool net_receive(struct net *net, uint64_t now_ns)
{
	return poller_poll(&net->poller, net->mesh, now_ns);
}

bool net_transmit(struct net *net, uint64_t now_ns)
{
	return net->mesh && mesh_transmit(net->mesh, now_ns);
}

uint64_t net_prepare_sleep(struct net *net, uint64_t now_ns)
{
	uint64_t deadline_ns = net->mesh ? mesh_deadline(net->mesh) : NEVER;

	return deadline_ns <= now_ns || poller_prepare_sleep(&net->poller) ? deadline_ns : now_ns;
}

void net_visit_counters(const struct net *net, struct counter_visitor *visitor)
{
	if (net->mesh)
		mesh_visit_counters(net->mesh, visitor);
	for (size_t i = 0; i < net->poller.count; i++) {
		const struct rail *rail = net->poller.rails[i].rail;

		rail->ops->visit_counters(rail, visitor);
	}
}

static void inspect_settings(const struct net *net, struct net_visitor *visitor)
{
	const struct config *config = net->config;
	const char *fingerprints[KEYS_MAX];
	char closed[PATH_MAX + 32];

	for (size_t i = 0; i < net->key_count; i++)
		fingerprints[i] = net->fingerprints[i];
	snprintf(closed, sizeof(closed), "there is no key in %s", config->net.key_file);

	struct net_view view = {
		.closed = net->mesh ? NULL : closed,
		.port = (uint16_t)config->net.port,
		.listen = config->net.listen.items,
		.listen_count = config->net.listen.count,
		.cipher = encrypts(config) ? aead_backend() : NULL,
		.key_fingerprints = fingerprints,
		.key_count = net->key_count,
	};
	visitor->net(visitor, &view);
}

static void inspect_devices(const struct devices *devices, struct net_visitor *visitor)
{
	const struct device *device;

	TAILQ_FOREACH(device, devices, entry)
		visitor->rail(visitor,
			      &(struct rail_view){ device->driver, device->name, device->rail,
						   device->rail ? NULL : device->unused });
}

void net_inspect(const struct net *net, struct net_visitor *visitor)
{
	inspect_settings(net, visitor);
	if (!net->mesh)
		return;

	struct rail_view home = { "udp", net->home->name, net->home, NULL };
	if (!policy_allows_driver(net->config, DRIVER_UDP))
		home.unused = "it is not in net.drivers, and carries only hellos and upkeep";
	visitor->rail(visitor, &home);
	inspect_devices(&net->interfaces, visitor);
	inspect_devices(&net->devices, visitor);
}
