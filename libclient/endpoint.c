/* Opening and closing endpoints, and what a fork does to them. */
#include "libclient/endpoint.h"

#include "libclient/attach.h"
#include "libclient/descriptor.h"
#include "libclient/events.h"
#include "libclient/inflow.h"
#include "libclient/outflow.h"
#include "libclient/refusal.h"
#include "libclient/wait.h"
#include "proto/control.h"

#include <stdlib.h>
#include <unistd.h>

enum { CONNECT_TIMEOUT_MS = 10000, FLOW_BYTES_MIN = 64 << 10 };
enum { ALL_EVENTS = XPORT_EVENT_WRITABLE | XPORT_EVENT_FAILED | XPORT_EVENT_GONE };
enum { OPTIONS_SIZE_MAX = 4096 };

static pthread_mutex_t endpoints_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, xport) endpoints;

void endpoints_hold_forks(void)
{
	pthread_mutex_lock(&endpoints_mutex);
}

void endpoints_allow_forks(void)
{
	pthread_mutex_unlock(&endpoints_mutex);
}

/* Death is a closed socket, so a child must not keep its parent's open. */
static void disown_in_child(void)
{
	struct xport *ep;

	LIST_FOREACH(ep, &endpoints, in_process) {
		ep->inherited = true;
		lock_drop_bias(&ep->lock);
		if (ep->connection.socket >= 0)
			close(ep->connection.socket);
		ep->connection.socket = -1;
	}
	endpoints_allow_forks();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(endpoints_hold_forks, endpoints_allow_forks, disown_in_child);
}

int endpoint_enter(struct xport *ep)
{
	if (!ep)
		return -EINVAL;
	if (ep->inherited)
		return -ECHILD;
	lock_take(&ep->lock);
	return 0;
}

void endpoint_leave(struct xport *ep)
{
	lock_give(&ep->lock);
}

static void look_at_everything(struct xport *ep)
{
	const struct attachment *attachment = ep->attachment;

	for (uint32_t i = 0; i < attachment->out_slot_count; i++)
		outflow_take_event(ep, i);
	inflows_take_all_events(ep);
	connection_read(ep);
}

void endpoint_catch_up(struct xport *ep)
{
	struct ring_event item;

	while (ep->attachment && event_ring_take(&ep->attachment->segment->to_client, &item)) {
		if (item.kind == RING_OUT_SLOT)
			outflow_take_event(ep, item.slot);
		else if (item.kind == RING_IN_SLOT)
			inflow_take_event(ep, item.slot);
		else if (item.kind == RING_NOTICE)
			connection_read(ep);
		else
			look_at_everything(ep);
	}
}

/* A caller may have been built against a shorter or a longer struct. */
static int copy_options(struct xport_options *to, const struct xport_options *from)
{
	if (from->size < sizeof(from->size) || from->size > OPTIONS_SIZE_MAX)
		return -EINVAL;
	for (size_t at = sizeof(*to); at < from->size; at++)
		if (((const uint8_t *)from)[at])
			return -EINVAL;
	memcpy(to, from, MIN(from->size, sizeof(*to)));
	return 0;
}

static int take_options(struct xport_options *options, const struct xport_options *given)
{
	if ((given && copy_options(options, given) < 0) || options->connect_timeout_ms < 0 ||
	    options->spin_us < XPORT_SPIN_NEVER || options->message_max > XPORT_MESSAGE_MAX ||
	    (options->events & ~(uint64_t)ALL_EVENTS)) {
		options->socket_path = NULL;
		return -EINVAL;
	}
	if (!options->connect_timeout_ms)
		options->connect_timeout_ms = CONNECT_TIMEOUT_MS;

	if (!options->message_max)
		options->message_max = XPORT_MESSAGE_MAX;
	if (options->flow_bytes)
		options->flow_bytes = MAX(options->flow_bytes, FLOW_BYTES_MIN);
	options->socket_path = strdup(options->socket_path ?: control_socket_path());
	return options->socket_path ? 0 : -ENOMEM;
}

static struct xport *endpoint_new(uint16_t port)
{
	struct xport *ep = malloc(sizeof(*ep));

	if (!ep)
		return NULL;
	*ep = (struct xport){
		.self.port = port,
		.connection = { .socket = -1, .any_port = !port },
		.waiting = { .poller = -1, .kick = -1 },
		.descriptor = { .fd = -1, .flag = -1, .timer = -1 },
	};
	lock_init(&ep->lock);
	STAILQ_INIT(&ep->events);
	endpoints_hold_forks();
	LIST_INSERT_HEAD(&endpoints, ep, in_process);
	endpoints_allow_forks();
	return ep;
}

int xport_open(struct xport **out, uint16_t port, const struct xport_options *options)
{
	if (!out)
		return -EINVAL;

	struct xport *ep = endpoint_new(port);
	int r = ep ? take_options(&ep->options, options) : -ENOMEM;
	if (!r)
		r = waiting_open(ep);
	if (!r)
		r = connection_open(ep);
	if (r < 0)
		xport_close(ep);
	*out = r < 0 ? NULL : ep;
	return r;
}

static void wind_down(struct xport *ep)
{
	xport_cancel(ep);
	xport_release(ep);
	lock_take(&ep->lock);
	inflows_close(ep);
	outflows_close(ep);
	connection_close(ep);
	refusals_clear(ep);
	events_clear(ep);
	lock_give(&ep->lock);
	lock_destroy(&ep->lock);
}

void xport_close(struct xport *ep)
{
	if (!ep)
		return;
	/* A child has none of the mappings, and the fork may have caught the tables mid-change. */
	if (!ep->inherited)
		wind_down(ep);
	descriptor_close(ep);
	waiting_close(ep);
	endpoints_hold_forks();
	LIST_REMOVE(ep, in_process);
	endpoints_allow_forks();
	free((void *)ep->options.socket_path);
	free(ep);
}

int xport_addr_self(struct xport *ep, struct xport_addr *addr)
{
	int r = addr ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;
	*addr = ep->self;
	endpoint_leave(ep);
	return 0;
}
