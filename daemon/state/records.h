/* The layout of the ledger's records. Each kind is written by the one module that it is named for.
 *
 * The daemon may die at any instruction. So a record is filled in first, and then made live by one
 * store to its state; each later change is one store too, or is repaired by whoever takes over. */
#pragma once

#include "daemon/link/stream.h"
#include "shm/segment.h"

/* Raise it with any change to the records. The segments' layout goes by CONTROL_VERSION. */
enum { LEDGER_VERSION = 2 };

/* Every record starts with a state, and this one means that it is not in use. */
enum { RECORD_FREE };

enum endpoint_state { ENDPOINT_ATTACHING = 1, ENDPOINT_LIVE, ENDPOINT_EXITED };

struct endpoint_record {
	word32 state;
	uint32_t uid, pid;
	uint16_t port;
	uint64_t incarnation;
	uint32_t connect_timeout_ms, message_max;
	uint64_t arena_size;
	uint64_t send_granted, small_granted, large_granted;
	struct credentials credentials;
	struct access_list allowed;
};

/* Where a flow meets its client. */
struct slot_ref {
	uint32_t endpoint; /* an index in the ledger */
	uint32_t slot, serial;
	uint64_t incarnation;
};

enum outbound_state { OUTBOUND_OPENING = 1, OUTBOUND_OPEN, OUTBOUND_DORMANT, OUTBOUND_ENDED };

struct outbound_record {
	word32 state;
	struct slot_ref at;
	uint64_t flow_id;
	struct ip to;
	uint16_t to_port;
	bool is_local;
	bool was_accepted; /* and the receiver has yet to hear that the flow is over */
	bool watches;
	uint32_t receiver_uid, message_max;
	int error;
	uint64_t receiver, receiver_consumed;
	word64 confirmed;
	uint64_t lost_from; /* once it has failed */
};

enum inbound_state {
	INBOUND_OPEN = 1,
	INBOUND_FINISHED,  /* by the sender, and kept until all is read */
	INBOUND_TOMBSTONE, /* the reader has left, and the sender has yet to hear the verdict */
};

/* What makes an offer the same flow as before. */
struct flow_key {
	uint64_t node_id, flow_id;
};

/* A sending endpoint and a destination. The flows of one route follow each other. No field leaves
 * padding, since it is hashed whole. */
struct route_key {
	uint64_t node_id, from_incarnation;
	struct ip to;
	uint64_t to_port;
};

struct sink_fragment {
	struct fragment_view run;
	uint64_t size;
};

struct sink_record {
	word64 published;
	word32 first, count;
	struct sink_fragment fragments[QUEUE_FRAGMENTS];
};

struct inbound_record {
	word32 state;
	struct slot_ref at;
	struct flow_key key;
	struct route_key route;
	struct ip from;
	uint16_t from_port;
	uint32_t from_uid;
	uint64_t origin, order;
	enum in_state ending;
	int ending_error;
	struct stream_verdict verdict;
	struct sink_record sink;
};

enum { BOX_LIVE = 1 };

struct box_record {
	word32 state;
	uint32_t uid;	   /* who pays: the sender */
	uint32_t outbound; /* an index in the ledger */
	uint64_t flow_id;
	uint64_t arena_size, size, granted;
};

enum { WATCHER_LIVE = 1 };

/* Only says which node must hear of a restart, so that it offers its watch again. */
struct watcher_record {
	word32 state;
	struct ip from;
};
