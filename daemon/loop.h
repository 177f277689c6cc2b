/* The data loop. It polls clients and rails while there is traffic, gives libevent a turn now and
 * then, and sleeps in libevent when idle. Nothing that it calls may wait. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct config;
struct event_base;
struct loop;
struct store;
struct store_contents;

/* Takes over the stored descriptors (not the array, nor the listener, which it only uses), and
 * opens the network. Logs the cause of any failure. @config outlives the loop. */
int loop_open(struct loop **loop, const struct config *config, struct event_base *events,
	      struct store *store, const struct store_contents *contents);
void loop_run(struct loop *loop);
/* For a libevent callback: makes loop_run() return. */
void loop_stop(struct loop *loop);
/* @config replaces the one in use, unless this fails. It may be the same object, changed. */
int loop_reload(struct loop *loop, const struct config *config);
void loop_pause_reports(struct loop *loop, bool is_paused);
/* Bytes that clients have handed over and that have reached no receiver's queue yet. With
 * @log_flows, logs each flow that has any. */
uint64_t loop_backlog(struct loop *loop, bool log_flows);
/* Leaves the clients' state in the store. */
void loop_close(struct loop *loop);
