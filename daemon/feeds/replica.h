/* A replica sends a feed to one mirror: one reader of the logs, however many subscribe there. It
 * sends each log as one stream, straight from the log, and the stream's positions are the log's.
 * If the publisher overwrites what it has yet to send, it is *cut*, and begins a new stream. */
#pragma once

#include "daemon/feeds/feed.h"

struct replica;

struct replica *replica_find(const struct feed *feed, uint64_t mirror);
/* Both give NULL if there is no memory. A new one begins at @start of the open log. */
struct replica *replica_open(struct feed *feed, const struct ip *to, uint64_t mirror,
			     struct log_point start);
struct replica *replica_adopt(struct feed *feed, struct replica_record *record);

/* In each review, for each subscriber that it serves: it may send no log after @last_log. */
void replica_note_member(struct replica *replica, uint64_t last_log);
/* Whether it has nothing left to send of the logs up to @id. */
bool replica_has_passed(const struct replica *replica, uint64_t id);
/* Whether its node has said that the mirror is no more. */
bool replica_is_abandoned(const struct replica *replica);
/* Messages that may not have reached its node. */
uint64_t replica_lag(const struct replica *replica);
bool replica_is_cut(const struct replica *replica);
/* Its position in the open log, or UINT64_MAX if the writer does not wait for it. */
uint64_t replica_position(const struct replica *replica);
/* Has the feed's room worked out again once it is at @position. */
void replica_await(struct replica *replica, uint64_t position);
/* The first if @replica is NULL, and NULL after the last. */
struct replica *replicas_next(const struct feed *feed, const struct replica *replica);

/* Frees those with no members and moves the rest on. Returns the first log that any needs. */
uint64_t replicas_review(struct feed *feed);
/* Sends what is new. Returns how much of the open log is on every node that keeps up. */
uint64_t replicas_send(struct feed *feed);
/* Both free this process's view alone. */
void replicas_forget(struct feed *feed);
void replicas_forget_closing(struct feed_table *table);
void replicas_fill_host(struct stream_host *host);
