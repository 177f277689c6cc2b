#include "daemon/base/util.h"
#include "daemon/config/config.h"
#include "daemon/net/inspect.h"
#include "daemon/report/writer.h"

#include <errno.h>

struct network_writer {
	struct net_visitor visitor;
	struct report_writer *out;
};

static void add_settings(struct net_visitor *visitor, const struct net_view *view)
{
	struct report_writer *out = CONTAINER_OF(visitor, struct network_writer, visitor)->out;
	AUTO_FREE struct ip_text *texts = calloc(view->listen_count + 1, sizeof(*texts));
	AUTO_FREE char **listen = calloc(view->listen_count + 1, sizeof(*listen));
	Report__Report part = REPORT__REPORT__INIT;
	Report__Network network = REPORT__NETWORK__INIT;

	if (!texts || !listen) {
		out->error = -ENOMEM;
		return;
	}
	for (size_t i = 0; i < view->listen_count; i++) {
		texts[i] = ip_format(&view->listen[i]);
		listen[i] = texts[i].text;
	}
	network.closed = report_text(view->closed);
	network.port = view->port;
	network.n_listen = view->listen_count;
	network.listen = listen;
	network.cipher = report_text(view->cipher);
	network.n_keys = view->key_count;
	network.keys = (char **)view->key_fingerprints;
	network.peer_timeout_ns = out->sources->config->net.peer_timeout_ns;
	part.network = &network;
	report_add(out, &part);
}

static void add_rail(struct net_visitor *visitor, const struct rail_view *view)
{
	const struct rail_info *info = view->rail ? &view->rail->info : &(struct rail_info){ 0 };
	struct ip_text address = report_ip_text(&info->ip);
	Report__Report part = REPORT__REPORT__INIT;
	Report__Rail rail = REPORT__RAIL__INIT;

	rail.driver = report_text(view->driver);
	rail.device = report_text(view->device);
	rail.address = address.text;
	rail.speed_mbps = info->speed_mbps;
	rail.packet_max = info->packet_max;
	rail.unused = report_text(view->unused);
	part.n_rails = 1;
	part.rails = (Report__Rail *[]){ &rail };
	report_add(CONTAINER_OF(visitor, struct network_writer, visitor)->out, &part);
}

void report_add_network(struct report_writer *out)
{
	struct network_writer writer = { { add_settings, add_rail }, out };

	net_inspect(out->sources->net, &writer.visitor);
}
