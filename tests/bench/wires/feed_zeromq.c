/* Over a UNIX socket on one host and TCP between two. A full queue makes the publisher wait. */
#include "tests/bench/feed_wire.h"

#include <zmq.h>

static void *feed;

void feed_open(bool publishes)
{
	char name[64] = "ipc://zeromq-feed";

	if (setting_number("REMOTE"))
		snprintf(name, sizeof(name), "tcp://%s:7000", setting("HOST0"));
	feed = zmq_socket(zmq_ctx_new(), publishes ? ZMQ_XPUB : ZMQ_SUB);
	if (publishes)
		MUST(!zmq_setsockopt(feed, ZMQ_XPUB_NODROP, &(int){ 1 }, sizeof(int)) &&
		     !zmq_bind(feed, name));
	else
		MUST(!zmq_setsockopt(feed, ZMQ_SUBSCRIBE, "", 0) && !zmq_connect(feed, name));
}

void feed_send(const void *message, size_t len)
{
	MUST(zmq_send(feed, message, len, 0) == (int)len);
}

void feed_receive(void *message, size_t len)
{
	MUST(zmq_recv(feed, message, len, 0) == (int)len);
}
