/* The ledger holds what must outlive the daemon, in a file that only daemons map.
 *
 * The daemon may die at any instruction. So a record is filled in first, and then made live by one
 * store to its state; each later change is one store too, or is repaired by whoever takes over. */
#pragma once

#include "daemon/clients/sink.h"
#include "shm/segment.h"

enum ledger_table { TABLE_CLIENTS, TABLE_OUTBOUNDS, TABLE_INBOUNDS, TABLE_BOXES, TABLE_COUNT };

/* Every record starts with a state, and this one means that it is not in use. */
enum { RECORD_FREE };

enum client_state { CLIENT_ATTACHING = 1, CLIENT_LIVE, CLIENT_EXITED };

struct client_record {
	word32 state;
	uint32_t uid, pid;
	uint16_t port;
	uint64_t incarnation;
	uint32_t connect_timeout_ms, message_max;
	uint64_t arena_size;
	uint64_t send_granted, small_granted, large_granted;
};

enum outbound_state { OUTBOUND_OPENING = 1, OUTBOUND_OPEN, OUTBOUND_DORMANT, OUTBOUND_ENDED };

struct outbound_record {
	word32 state;
	uint32_t client, slot, serial;
	uint64_t sender; /* the client's incarnation */
	uint64_t flow_id;
	struct ip to;
	uint16_t to_port;
	bool is_local;
	bool was_accepted; /* and the receiver has yet to hear that the flow is over */
	uint32_t message_max;
	int error;
	uint64_t receiver, receiver_consumed;
	word64 confirmed;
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

/* Flows of one lane follow each other. No field leaves padding, since it is hashed whole. */
struct lane_key {
	uint64_t node_id, from_incarnation;
	struct ip to;
	uint64_t to_port;
};

struct inbound_record {
	word32 state;
	uint32_t client, slot, serial;
	uint64_t receiver; /* the client's incarnation */
	struct flow_key key;
	struct lane_key lane;
	struct ip from;
	uint16_t from_port;
	uint64_t origin, order;
	enum in_state ending;
	int ending_error;
	struct stream_verdict verdict;
	struct sink_record sink;
};

enum { BOX_LIVE = 1 };

struct box_record {
	word32 state;
	uint32_t uid; /* who pays: the sender */
	uint64_t flow_id;
	uint64_t arena_size, size, granted;
};

struct ledger {
	struct mapping mapping;
	struct ledger_head *head;
	int fd;
	struct {
		uint8_t *records;
		uint32_t *spare;
		uint32_t spare_count, spare_capacity;
	} tables[TABLE_COUNT];
};

/* Takes @fd, or with -1 makes a new ledger. -EPROTO: @fd is of another layout, and is closed. */
int ledger_open(struct ledger *ledger, int fd);
void ledger_close(struct ledger *ledger);

uint64_t ledger_node_id(const struct ledger *ledger);
/* Rises with each call, also across restarts. */
uint64_t ledger_next_id(struct ledger *ledger);

/* A zeroed record, or NULL. It counts from the store to its state. */
void *ledger_add(struct ledger *ledger, enum ledger_table table);
void ledger_remove(struct ledger *ledger, enum ledger_table table, void *record);
uint32_t ledger_index(const struct ledger *ledger, enum ledger_table table, const void *record);
/* Indexes in use are below this. */
uint32_t ledger_count(const struct ledger *ledger, enum ledger_table table);
/* NULL if it is not in use. */
void *ledger_get(const struct ledger *ledger, enum ledger_table table, uint32_t index);

/* Never 0. */
uint64_t random_id(void);
