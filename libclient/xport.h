/* xport: reliable, ordered messages between processes. See xport(7).
 *
 * Calls return 0 or a count, or a negative errno. @timeout_ms is -1 to wait for ever, or 0 never
 * to wait; running out of it gives -EAGAIN. A signal does not end a wait. Any thread may make any
 * call. In a forked child every call on an inherited endpoint gives -ECHILD. */
#ifndef XPORT_H
#define XPORT_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define XPORT_MESSAGE_MAX ((size_t)1 << 30)
#define XPORT_ADDR_TEXT_MAX 80
#define XPORT_ADDR_BYTES 32
#define XPORT_MISSED_UNKNOWN UINT64_MAX
#define XPORT_SPIN_FOREVER (-1)
#define XPORT_SPIN_NEVER (-2)
/* A timeout like 0, for a program that polls: its -EAGAIN arms neither xport_fd() nor an event. */
#define XPORT_POLL (-0x7fffffff - 1)

/* An endpoint: one bound port. */
struct xport;

/* A plain value to copy and keep. */
struct xport_addr {
	uint8_t node[16];     /* IPv6 or IPv4-mapped address; all zero for this node */
	uint64_t incarnation; /* one particular holder of the port; 0 for whoever holds it */
	uint16_t port;
	uint16_t reserved[3]; /* the library's, for the topic and the user; else zero */
};

enum xport_event_type {
	XPORT_EVENT_WRITABLE = 1, /* a flow that refused a send has room */
	XPORT_EVENT_FAILED = 2,	  /* a flow failed with @error */
	XPORT_EVENT_GONE = 4,	  /* a sender or watched peer has ended; @error 0 if it closed */
};

/* Zero gives a field its default. Start from XPORT_OPTIONS_INIT. */
struct xport_options {
	size_t size;
	const char *socket_path; /* $XPORT_SOCKET, else /run/xport/xportd.sock */
	int connect_timeout_ms;	 /* how long messages wait for their node and port: 10 s */
	int spin_us;		 /* polling before a wait sleeps, or XPORT_SPIN_* */
	size_t flow_bytes;	 /* backlog at which a flow refuses sends: follows the path */
	size_t message_max;	 /* largest message accepted: XPORT_MESSAGE_MAX */
	uint64_t events;	 /* the XPORT_EVENT_* wanted: none */
	const char *allow;	 /* who may send or subscribe, as "alice, 1234, @traders": anyone */
};

/* clang-format off */
#define XPORT_OPTIONS_INIT { sizeof(struct xport_options), NULL, 0, 0, 0, 0, 0, NULL }
/* clang-format on */

struct xport_event {
	enum xport_event_type type;
	int error;
	struct xport_addr addr;
};

struct xport_flow_state {
	uint64_t sent;	    /* messages since the flow began */
	uint64_t confirmed; /* a lower bound of those that reached the receiver's queue */
	uint64_t queued_bytes;
	int error;
};

struct xport_message {
	void *buf;  /* in */
	size_t cap; /* in */
	size_t len;
	struct xport_addr from;
};

struct xport_feed_options {
	size_t size;
	size_t log_bytes; /* 0: 4 MiB. A message may have a quarter of it */
	int max_lag_ms;	  /* how long a full log waits for a subscriber: 0 never, -1 for ever */
};

enum xport_feed_place { XPORT_FEED_NEWEST, XPORT_FEED_OLDEST };

struct xport_subscribe_options {
	size_t size;
	enum xport_feed_place start;  /* where it joins */
	enum xport_feed_place resume; /* where it goes on after a gap */
};

/* clang-format off */
#define XPORT_FEED_OPTIONS_INIT { sizeof(struct xport_feed_options), 0, 1000 }
#define XPORT_SUBSCRIBE_OPTIONS_INIT \
	{ sizeof(struct xport_subscribe_options), XPORT_FEED_NEWEST, XPORT_FEED_NEWEST }
/* clang-format on */

struct xport_subscription_state {
	uint64_t received, missed, gaps; /* since it subscribed */
	uint64_t last_gap; /* missed at the latest -EOVERFLOW, or XPORT_MISSED_UNKNOWN */
	int has_publisher;
	int error;
};

struct xport_subscriber {
	struct xport_addr addr;
	uint64_t lag, missed; /* in messages */
	int left_behind;
};

/* Binds @port, or any free one for 0. -ENOENT: no daemon. -EACCES: not allowed to attach.
 * -EPERM: the port is reserved. -EADDRINUSE. -EPROTONOSUPPORT: the daemon is another version.
 * -EUSERS: over quota.endpoints. -EDQUOT: over quota.memory. -ESRCH: `allow` has an unknown name.
 */
int xport_open(struct xport **ep, uint16_t port, const struct xport_options *options);
/* What was sent is still delivered. No other thread may be in a call on @ep. */
void xport_close(struct xport *ep);

/* [USER@]HOST:PORT[/TOPIC], such as "local:7000", "alice@node2:7000" or "[fd00::2]:7000". May wait
 * for DNS. -EINVAL: malformed. -ENXIO: no such host. -ESRCH: no such user or service. */
int xport_addr_parse(struct xport_addr *addr, const char *text);
/* Returns the text's length, or -ENOSPC. */
int xport_addr_format(const struct xport_addr *addr, char *text, size_t cap);
/* Orders by node, port, topic and incarnation, as memcmp() would. */
int xport_addr_compare(const struct xport_addr *a, const struct xport_addr *b);
/* Covers node and port alone. */
uint64_t xport_addr_hash(const struct xport_addr *addr);
/* A sender's user, as its daemon saw it. -ENOENT: the address has none. */
int xport_addr_user(const struct xport_addr *from, uid_t *user);
/* 0 unless it is a feed's address. */
uint16_t xport_addr_topic(const struct xport_addr *addr);
int xport_addr_self(struct xport *ep, struct xport_addr *addr);
/* Returns 1 if the sender @from is an endpoint that @named stands for, and 0 if not. */
int xport_addr_match(struct xport *ep, const struct xport_addr *named,
		     const struct xport_addr *from);
/* Replaces "local" with an address that any node can use. -ENETDOWN: there is none. */
int xport_addr_export(struct xport *ep, struct xport_addr *addr);
/* The bytes mean the same on every machine. */
void xport_addr_pack(const struct xport_addr *addr, uint8_t bytes[XPORT_ADDR_BYTES]);
int xport_addr_unpack(struct xport_addr *addr, const uint8_t bytes[XPORT_ADDR_BYTES]);

/* Takes the whole message or none of it. Gives the flow's failure until xport_reset().
 * -EDQUOT: it can never fit quota.memory or shm.pool_max. -ETOOMANYREFS: over quota.flows. */
int xport_send(struct xport *ep, const struct xport_addr *to, const void *buf, size_t len,
	       int timeout_ms);
int xport_sendv(struct xport *ep, const struct xport_addr *to, const struct iovec *parts,
		size_t count, int timeout_ms);
/* Lends room for a message of up to @len bytes. Until it is committed or cancelled, another
 * reservation, or a send or reset on that flow, gives -EBUSY. */
int xport_reserve(struct xport *ep, const struct xport_addr *to, size_t len, void **buf,
		  int timeout_ms);
int xport_commit(struct xport *ep, size_t len);
int xport_cancel(struct xport *ep);

/* Returns the length. -EMSGSIZE leaves the message queued. -ENOMSG: an event waits.
 * -EOVERFLOW, once: messages of the feed @from were missed. */
ssize_t xport_recv(struct xport *ep, struct xport_addr *from, void *buf, size_t cap,
		   int timeout_ms);
/* Fills @parts in order. */
ssize_t xport_recvv(struct xport *ep, struct xport_addr *from, const struct iovec *parts,
		    size_t count, int timeout_ms);
/* Drops the next message unread, and returns its length. */
ssize_t xport_discard(struct xport *ep, struct xport_addr *from, int timeout_ms);
/* Waits for the first message only, and returns how many it filled in. */
int xport_recv_batch(struct xport *ep, struct xport_message *messages, size_t count,
		     int timeout_ms);
/* Returns the length of the message that the next receive gets, and leaves it queued. */
ssize_t xport_peek(struct xport *ep, struct xport_addr *from, int timeout_ms);
/* Lends the next message where it lies. Until it is released, every receive gives -EBUSY. */
ssize_t xport_view(struct xport *ep, struct xport_addr *from, const void **buf, int timeout_ms);
int xport_release(struct xport *ep);
/* The messages of @from wait until it is resumed, while those of others go on. */
int xport_pause(struct xport *ep, const struct xport_addr *from);
int xport_resume(struct xport *ep, const struct xport_addr *from);

/* Returns 0 once all sent so far is in the receiver's queue. @to NULL: every flow. */
int xport_flush(struct xport *ep, const struct xport_addr *to, int timeout_ms);
/* Drops the flow's backlog and clears its failure. */
int xport_reset(struct xport *ep, const struct xport_addr *to);
/* All zero for an address that has no flow. */
int xport_flow_state(struct xport *ep, const struct xport_addr *to, struct xport_flow_state *state);

/* Begins a feed on the endpoint's port. Send to @feed with the ordinary calls. */
int xport_publish(struct xport *ep, uint16_t topic, const struct xport_feed_options *options,
		  struct xport_addr *feed);
int xport_unpublish(struct xport *ep, const struct xport_addr *feed);
/* Both return how many subscribers there are. The second describes up to @cap of them. */
int xport_await_subscribers(struct xport *ep, const struct xport_addr *feed, unsigned count,
			    int timeout_ms);
int xport_subscribers(struct xport *ep, const struct xport_addr *feed,
		      struct xport_subscriber *list, size_t cap, int timeout_ms);
/* Returns 0 once all that is published from now on will come to the ordinary receiving calls.
 * After -EAGAIN the subscription stays, and begins when it can. -EACCES: not allowed. */
int xport_subscribe(struct xport *ep, const struct xport_addr *feed,
		    const struct xport_subscribe_options *options, int timeout_ms);
int xport_unsubscribe(struct xport *ep, const struct xport_addr *feed);
int xport_subscription_state(struct xport *ep, const struct xport_addr *feed,
			     struct xport_subscription_state *state);

/* Asks for one XPORT_EVENT_GONE, when @peer has gone and its last message has been read. */
int xport_watch(struct xport *ep, const struct xport_addr *peer);
int xport_unwatch(struct xport *ep, const struct xport_addr *peer);
/* Takes the next event, or gives -EAGAIN. Never waits. */
int xport_next_event(struct xport *ep, struct xport_event *event);
/* A descriptor to poll for reading. Armed by the first call, and by every -EAGAIN. */
int xport_fd(struct xport *ep);
/* Call after an empty poll. Gives way if others need the core; may sleep for a millisecond.
 * Returns 1 if it saw a message arrive instead. */
int xport_yield(struct xport *ep);
/* Ends every wait in progress, or else the next, with -EINTR. Safe in a signal handler. */
int xport_interrupt(struct xport *ep);
const char *xport_strerror(int error);

#ifdef __cplusplus
}
#endif

#endif
