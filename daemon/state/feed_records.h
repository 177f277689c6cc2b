/* The ledger's records for feeds. records.h gives the rules for changing them. */
#pragma once

#include "daemon/state/records.h"
#include "shm/log.h"

#define LOG_PREFIX "log-"

/* No field leaves padding, since all before `mirror` is hashed. */
struct feed_name {
	struct ip node; /* none for a feed that is published here */
	uint16_t port, topic;
	uint32_t has_history; /* the mirror began at the oldest message kept */
	uint64_t mirror;      /* a random name for this node's copy of a remote feed */
};

enum log_state {
	LOG_OPEN = 1,
	LOG_ENDED,
	LOG_RELEASED, /* its file has gone, and the record is kept to number its successor */
};

struct log_record {
	word32 state;
	uint32_t payer, size;
	int32_t max_lag_ms;
	struct feed_name name;
	uint64_t id, generation;
	struct log_point origin, end;
	uint32_t ending;    /* an errno, or FEED_GOES_ON */
	struct slot_ref at; /* a local publisher */
	struct flow_key source;
	word64 arrived; /* from that source */
};

/* Which logs a subscriber may read: those of @generation and later, and ids up to @vetted. */
struct permit {
	word64 generation; /* 0 while no publisher has let it in */
	uint64_t vetted;
	uint32_t sequence; /* the low half of its first message's */
	word32 error;	   /* it gets no log after @vetted */
};

enum subscriber_state {
	SUBSCRIBER_LIVE = 1,
	SUBSCRIBER_LEFT, /* and the publisher's node has yet to hear of it */
};

struct subscriber_record {
	word32 state;
	struct slot_ref at;
	struct feed_name name;
	uint64_t id;
	uint32_t to_user;
	bool wants_oldest;
	struct permit permit;
	word64 log_id; /* it has done with all logs before this one */
	uint64_t joined_log;
	struct log_point joined; /* where it starts in that log; in others, at the origin */
};

enum { REMOTE_LIVE = 1 };

struct remote_record {
	word32 state;
	struct feed_name name;
	struct flow_key key;
	struct ip from;
	uint64_t mirror, incarnation;
	uint32_t to_user;
	uint16_t port;
	bool wants_oldest;
	struct permit permit;
	struct credentials credentials;
};

enum replica_state {
	REPLICA_IDLE = 1, /* between logs */
	REPLICA_SENDING,
	REPLICA_CUT, /* it has lost its place in the log, and goes on from the newest message */
};

struct replica_record {
	word32 state;
	struct feed_name name;
	struct ip to;
	uint64_t mirror;
	uint64_t done; /* the last log that it has sent to the end */
	uint64_t log_id, flow_id;
	struct log_point start;
	word64 confirmed;
};
