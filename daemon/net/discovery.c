#include "daemon/net/discovery.h"
#include "daemon/base/util.h"
#include "daemon/drivers/udp/routing.h"

#include <errno.h>
#include <event2/event.h>
#include <linux/rtnetlink.h>

/* Nothing announces that a port has become active, so while one is not, it is looked at again. */
#define SURVEY_AGAIN_NS SEC(2)

enum { CHANGES_PER_TURN = 64 };

static int survey_make(struct survey *survey)
{
	rdma_ports_load(&survey->ports);
	return addresses_load(&survey->addresses);
}

static void run_survey(struct job *job)
{
	struct discovery *discovery = CONTAINER_OF(job, struct discovery, job);

	discovery->next_error = survey_make(&discovery->next);
}

static void start_if_due(struct discovery *discovery)
{
	struct timeval pause = timeval_of(SURVEY_AGAIN_NS);

	if (discovery->is_running || discovery->is_paused || !discovery->changed)
		return;
	if (discovery->is_due) {
		discovery->is_due = false;
		discovery->is_running = true;
		job_queue_submit(discovery->queue, &discovery->job);
	} else if (discovery->next_error || discovery->survey.ports.inactive_count) {
		event_add(discovery->on_timer, &pause);
	}
}

static bool gains_address(const struct addresses *now, const struct addresses *before)
{
	for (const struct host_address *at = now->items; at < now->items + now->count; at++) {
		const struct host_address *old = addresses_find(before, &at->ip);

		if (address_reaches_peers(at) && at->flags & IFF_RUNNING &&
		    !(old && old->flags & IFF_RUNNING))
			return true;
	}
	return false;
}

static void take_survey(struct job *job)
{
	struct discovery *discovery = CONTAINER_OF(job, struct discovery, job);

	discovery->is_running = false;
	if (!discovery->next_error) {
		bool gained =
			gains_address(&discovery->next.addresses, &discovery->survey.addresses);

		addresses_free(&discovery->survey.addresses);
		discovery->survey = discovery->next;
		if (discovery->changed)
			discovery->changed(discovery, gained);
	}
	start_if_due(discovery);
}

void discovery_request(struct discovery *discovery)
{
	discovery->is_due = true;
	start_if_due(discovery);
}

void discovery_pause(struct discovery *discovery)
{
	discovery->is_paused = true;
}

void discovery_resume(struct discovery *discovery)
{
	discovery->is_paused = false;
	start_if_due(discovery);
}

/* What has changed does not matter. ENOBUFS: there was more than the socket holds. */
static void on_event(evutil_socket_t fd, short what, void *discovery)
{
	for (int i = 0; what & EV_READ && i < CHANGES_PER_TURN; i++)
		if (recv(fd, &(char){ 0 }, 1, 0) < 0 && errno != ENOBUFS)
			break;
	discovery_request(discovery);
}

int discovery_open(struct discovery *discovery, struct event_base *events,
		   void (*changed)(struct discovery *discovery, bool gained_address))
{
	struct sockaddr_nl groups = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};

	*discovery = (struct discovery){ .changed = changed,
					 .changes_fd = routing_open(),
					 .routing_fd = routing_open(),
					 .job = { run_survey, take_survey } };
	if (discovery->changes_fd < 0 || discovery->routing_fd < 0)
		return MIN(discovery->changes_fd, discovery->routing_fd);
	if (bind(discovery->changes_fd, (struct sockaddr *)&groups, sizeof(groups)) < 0)
		return -errno;
	discovery->on_change =
		event_new(events, discovery->changes_fd, EV_READ | EV_PERSIST, on_event, discovery);
	discovery->on_timer = evtimer_new(events, on_event, discovery);
	if (!discovery->on_change || !discovery->on_timer || event_add(discovery->on_change, NULL))
		return -ENOMEM;
	int error = job_queue_open(&discovery->queue, events) ?: survey_make(&discovery->survey);

	start_if_due(discovery);
	return error;
}

void discovery_close(struct discovery *discovery)
{
	discovery->changed = NULL;
	job_queue_close(discovery->queue);
	if (discovery->on_change)
		event_free(discovery->on_change);
	if (discovery->on_timer)
		event_free(discovery->on_timer);
	close_if_valid(&discovery->changes_fd);
	close_if_valid(&discovery->routing_fd);
	addresses_free(&discovery->survey.addresses);
}

bool discovery_is_local(const struct discovery *discovery, const struct ip *ip)
{
	static const struct {
		struct ip ip;
		unsigned prefix_bits;
	} always[] = {
		{ { { [10] = 0xff, [11] = 0xff, [12] = 127 } }, 104 }, /* 127.0.0.0/8 */
		{ { { [10] = 0xff, [11] = 0xff } }, 128 },	       /* 0.0.0.0 */
		{ { { 0 } }, 127 },				       /* :: and ::1 */
	};
	const struct host_address *known = addresses_find(&discovery->survey.addresses, ip);

	for (size_t i = 0; i < COUNT_OF(always); i++)
		if (ip_same_subnet(ip, &always[i].ip, always[i].prefix_bits))
			return true;
	/* A new IPv6 address has no route until the kernel has checked it for duplicates. */
	return (known && !ip_is_v4(ip)) || routing_is_local(discovery->routing_fd, ip);
}
