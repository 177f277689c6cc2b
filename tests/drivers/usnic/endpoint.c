/* Datagram endpoints: two rings of descriptors over a UDP socket. */
#include "tests/drivers/usnic/usnic.h"

#include <errno.h>
#include <sys/epoll.h>

enum { SOCKET_BUFFER = 4 << 20, HEADER_FILL = 0xee };

struct descriptor {
	uint8_t *buffer; /* from its prefix */
	size_t len;
	void *context;
	struct region *region;
	uint8_t *as_posted; /* sends only */
};

/* retired <= filled <= visible <= posted. Sends use only the outer two. */
struct ring {
	struct queue *queue;
	struct descriptor *descriptors;
	size_t size, retired, filled, visible, posted;
};

struct endpoint {
	struct fid_ep api;
	struct domain *domain;
	struct vector *vector;
	struct ring sends, receives;
	struct sockaddr_in address;
	size_t message_max;
	int socket;
	bool enabled, armed;
};

static struct endpoint *endpoint_of(struct fid *fid)
{
	return CONTAINER_OF(fid, struct endpoint, api.fid);
}

static struct descriptor *ring_at(const struct ring *ring, size_t position)
{
	return &ring->descriptors[position % ring->size];
}

static struct descriptor *ring_post(struct endpoint *endpoint, struct ring *ring, void *buffer,
				    size_t len, void *context)
{
	struct descriptor *descriptor = ring_at(ring, ring->posted);

	demand(endpoint->enabled, "post before fi_enable");
	demand(ring->posted - ring->retired < ring->size,
	       ring == &endpoint->sends ? "send queue overrun" : "receive queue overrun");
	demand(len >= PREFIX_LEN, "a length that leaves out the prefix");
	*descriptor = (struct descriptor){ .buffer = buffer,
					   .len = len,
					   .context = context,
					   .region = region_around(endpoint->domain, buffer, len) };
	descriptor->region->posted++;
	ring->posted++;
	return descriptor;
}

static void ring_retire(struct ring *ring)
{
	struct descriptor *descriptor = ring_at(ring, ring->retired++);

	descriptor->region->posted--;
	free(descriptor->as_posted);
}

static void write_headers(uint8_t *buffer)
{
	memset(buffer + PREFIX_LEN - HEADERS_LEN, HEADER_FILL, HEADERS_LEN);
}

/* The card writes its headers into the prefix, so this also finds a prefix that is no room of its
 * own but the end of another packet. */
static void demand_not_in_flight(const struct ring *ring, const uint8_t *buffer, size_t len)
{
	for (size_t i = ring->retired; i < ring->posted; i++) {
		const struct descriptor *other = ring_at(ring, i);

		demand(buffer >= other->buffer + other->len || other->buffer >= buffer + len,
		       "a buffer or its prefix overlaps a send in flight");
	}
}

static ssize_t endpoint_send(struct fid_ep *api, const void *buffer, size_t len, void *desc,
			     fi_addr_t address, void *context)
{
	struct endpoint *endpoint = endpoint_of(&api->fid);

	demand(len <= endpoint->message_max, "send longer than max_msg_size");
	demand_not_in_flight(&endpoint->sends, buffer, len);

	struct descriptor *send =
		ring_post(endpoint, &endpoint->sends, (void *)buffer, len, context);
	struct sockaddr_in to = vector_lookup(endpoint->vector, address);
	write_headers(send->buffer);
	send->as_posted = memcpy(allocate(len), buffer, len);
	/* The card has no way back to its own host. */
	if (to.sin_addr.s_addr != endpoint->address.sin_addr.s_addr)
		sendto(endpoint->socket, send->buffer + PREFIX_LEN, len - PREFIX_LEN, 0,
		       (struct sockaddr *)&to, sizeof(to));
	card->frames_sent++;
	queue_push(endpoint->sends.queue,
		   (struct completion){ endpoint, context, FI_MSG | FI_SEND, len, 0 });
	return 0;
}

static ssize_t endpoint_recvmsg(struct fid_ep *api, const struct fi_msg *message, uint64_t flags)
{
	struct endpoint *endpoint = endpoint_of(&api->fid);
	struct ring *ring = &endpoint->receives;

	demand(message->iov_count == 1, "a scattered receive is not modelled");
	ring_post(endpoint, ring, message->msg_iov->iov_base, message->msg_iov->iov_len,
		  message->context);
	if (!(flags & FI_MORE)) {
		ring->visible = ring->posted;
		card->doorbells++;
	}
	return 0;
}

static ssize_t endpoint_recv(struct fid_ep *api, void *buffer, size_t len, void *desc,
			     fi_addr_t source, void *context)
{
	struct iovec room = { buffer, len };

	return endpoint_recvmsg(
		api, &(struct fi_msg){ .msg_iov = &room, .iov_count = 1, .context = context }, 0);
}

static void set_armed(struct endpoint *endpoint, bool armed)
{
	if (armed != endpoint->armed)
		epoll_ctl(endpoint->receives.queue->wait_fd, armed ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
			  endpoint->socket, &(struct epoll_event){ .events = EPOLLIN });
	endpoint->armed = armed;
}

void endpoint_arm(struct endpoint *endpoint)
{
	set_armed(endpoint, true);
}

static int judge_frame(const struct descriptor *receive, size_t len)
{
	unsigned every = card->corrupt_every;
	uint64_t number = ++card->frames_received;

	card->bytes_received += len;
	if (PREFIX_LEN + len > receive->len)
		return FI_ETRUNC;
	if (!every || number % every)
		return 0;
	card->frames_corrupted++;
	memset(receive->buffer + PREFIX_LEN, 0, len);
	return FI_ECRC;
}

void endpoint_progress(struct endpoint *endpoint)
{
	struct ring *ring = &endpoint->receives;

	for (; ring->filled < ring->visible; ring->filled++) {
		struct descriptor *receive = ring_at(ring, ring->filled);
		ssize_t len = recv(endpoint->socket, receive->buffer + PREFIX_LEN,
				   receive->len - PREFIX_LEN, MSG_TRUNC);

		if (len < 0)
			return;
		set_armed(endpoint, false);
		write_headers(receive->buffer);
		queue_push(ring->queue,
			   (struct completion){ endpoint, receive->context, FI_MSG | FI_RECV,
						PREFIX_LEN + len, judge_frame(receive, len) });
	}
}

void endpoint_retire(const struct completion *completion)
{
	struct endpoint *endpoint = completion->endpoint;
	struct ring *ring = completion->flags & FI_SEND ? &endpoint->sends : &endpoint->receives;
	const struct descriptor *oldest = ring_at(ring, ring->retired);

	demand(!oldest->as_posted || !memcmp(oldest->as_posted, oldest->buffer, oldest->len),
	       "send buffer changed before its completion");
	ring_retire(ring);
}

static int endpoint_name(struct fid *fid, void *name, size_t *len)
{
	struct endpoint *endpoint = endpoint_of(fid);
	struct sockaddr_in address = endpoint->address;

	demand(*len >= sizeof(address), "no room for the address");
	if (!endpoint->enabled)
		address.sin_port = 0;
	memcpy(name, &address, sizeof(address));
	*len = sizeof(address);
	return 0;
}

static void ring_bind(struct ring *ring, struct queue *queue)
{
	demand(!ring->queue, "a second completion queue for one direction");
	ring->queue = queue;
	queue->users++;
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct endpoint *endpoint = endpoint_of(fid);

	if (other->fclass == FI_CLASS_AV) {
		demand(!flags && !endpoint->vector, "an endpoint takes one vector, with no flags");
		endpoint->vector = vector_attach(other);
		return 0;
	}
	demand(other->fclass == FI_CLASS_CQ && !(flags & ~(FI_SEND | FI_RECV)),
	       "binding refused or not modelled");

	struct queue *queue = CONTAINER_OF(other, struct queue, api.fid);
	if (flags & FI_SEND)
		ring_bind(&endpoint->sends, queue);
	if (flags & FI_RECV) {
		demand(!queue->receiver, "a queue with two receivers is not modelled");
		ring_bind(&endpoint->receives, queue);
		queue->receiver = endpoint;
	}
	return 0;
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
	struct endpoint *endpoint = endpoint_of(fid);

	demand(command == FI_ENABLE, "an endpoint's only control is fi_enable");
	demand(endpoint->sends.queue && endpoint->receives.queue && endpoint->vector,
	       "fi_enable before the queues and the vector are bound");
	endpoint->enabled = true;
	return 0;
}

static void ring_close(struct ring *ring)
{
	while (ring->retired < ring->posted)
		ring_retire(ring);
	if (ring->queue) {
		ring->queue->users--;
		ring->queue->receiver = NULL;
	}
	free(ring->descriptors);
}

static int endpoint_close(struct fid *fid)
{
	struct endpoint *endpoint = endpoint_of(fid);

	ring_close(&endpoint->sends);
	ring_close(&endpoint->receives);
	vector_detach(endpoint->vector);
	endpoint->domain->users--;
	close(endpoint->socket);
	free(endpoint);
	return 0;
}

static struct ring ring_new(size_t size, size_t iov_limit)
{
	size_t count = size * iov_limit;

	demand(count && count <= DESCRIPTORS_MAX, "more descriptors than the card has");
	return (struct ring){ .descriptors = allocate(count * sizeof(struct descriptor)),
			      .size = count };
}

/* Returns the socket, and its port in @address. */
static int open_socket(struct sockaddr_in *address)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)address, sizeof(*address)) < 0 ||
	    getsockname(fd, (struct sockaddr *)address, &(socklen_t){ sizeof(*address) }) < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ SOCKET_BUFFER }, sizeof(int));
	setsockopt(fd, IPPROTO_IP, IP_MTU_DISCOVER, &(int){ IP_PMTUDISC_PROBE }, sizeof(int));
	return take_fd(&fd);
}

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **api,
		  void *context)
{
	static struct fi_ops base = { sizeof(base), .close = endpoint_close, .bind = endpoint_bind,
				      .control = endpoint_control };
	static struct fi_ops_cm cm = { sizeof(cm), .getname = endpoint_name };
	static struct fi_ops_msg msg = { sizeof(msg), .recv = endpoint_recv,
					 .recvmsg = endpoint_recvmsg, .send = endpoint_send };
	struct sockaddr_in address = *(struct sockaddr_in *)info->src_addr;
	int fd = open_socket(&address);

	if (fd < 0)
		return fd;

	struct endpoint *endpoint = allocate(sizeof(*endpoint));
	*endpoint = (struct endpoint){
		.api = { .fid = { FI_CLASS_EP, context, &base }, .cm = &cm, .msg = &msg },
		.domain = CONTAINER_OF(domain, struct domain, api),
		.sends = ring_new(info->tx_attr->size, info->tx_attr->iov_limit),
		.receives = ring_new(info->rx_attr->size, info->rx_attr->iov_limit),
		.address = address,
		.message_max = info->ep_attr->max_msg_size,
		.socket = fd,
	};
	endpoint->domain->users++;
	*api = &endpoint->api;
	return 0;
}
