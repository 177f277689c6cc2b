#include "daemon/net/poller.h"
#include "daemon/base/util.h"

#include <errno.h>
#include <event2/event.h>

/* A watched descriptor costs a call into epoll for every packet, sent or received. After this many
 * busy polls that outweighs taking it out, and putting it back for the next sleep. */
enum { WATCHED_POLLS_MAX = 16 };

static void end_sleep(evutil_socket_t fd, short what, void *unused)
{
}

static bool pass_to_mesh(struct rail_receiver *receiver, const struct arrival *arrival)
{
	struct poller *poller = CONTAINER_OF(receiver, struct poller, receiver);

	return mesh_receive(poller->mesh, arrival, poller->now_ns);
}

int poller_add(struct poller *poller, struct rail *rail, struct event_base *events)
{
	struct polled_rail polled = { .rail = rail };

	if (rail->wait_fd >= 0) {
		polled.readable =
			event_new(events, rail->wait_fd, EV_READ | EV_PERSIST, end_sleep, NULL);
		if (!polled.readable)
			return -ENOMEM;
	}
	poller->receiver.receive = pass_to_mesh;
	poller->rails[poller->count++] = polled;
	return 0;
}

void poller_remove(struct poller *poller, const struct rail *rail)
{
	for (size_t i = 0; i < poller->count; i++) {
		if (poller->rails[i].rail != rail)
			continue;
		if (poller->rails[i].readable)
			event_free(poller->rails[i].readable);
		poller->rails[i] = poller->rails[--poller->count];
	}
}

void poller_clear(struct poller *poller)
{
	while (poller->count)
		poller_remove(poller, poller->rails->rail);
}

bool poller_poll(struct poller *poller, struct mesh *mesh, uint64_t now_ns)
{
	bool worked = false;

	poller->mesh = mesh;
	poller->now_ns = now_ns;
	for (size_t i = 0; i < poller->count; i++) {
		struct polled_rail *polled = &poller->rails[i];

		if (!polled->rail->ops->poll(polled->rail, &poller->receiver))
			continue;
		worked = true;
		if (polled->watched && ++polled->busy_polls > WATCHED_POLLS_MAX)
			polled->watched = event_del(polled->readable) < 0;
	}
	return worked;
}

bool poller_prepare_sleep(struct poller *poller)
{
	for (size_t i = 0; i < poller->count; i++) {
		struct polled_rail *polled = &poller->rails[i];

		if (!polled->rail->ops->prepare_sleep(polled->rail))
			return false;
		if (polled->readable && !polled->watched && event_add(polled->readable, NULL) < 0)
			return false;
		polled->watched = polled->readable;
		polled->busy_polls = 0;
	}
	return true;
}
