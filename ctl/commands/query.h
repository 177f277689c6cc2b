/* Asks the daemon for a Report, and says what to do when there is no daemon to ask. */
#pragma once

#include "libclient/xport.h"
#include "proto/report.pb-c.h"

/* @about names the node for a ping, and is otherwise NULL. Returns an exit code. */
int query(Report__Query__Topic topic, const struct xport_addr *about, Report__Report **report);
void query_free(Report__Report *report);

/* Explains an error of xport_open() or of a query, and returns the exit code for it. */
int fail_to_attach(int error);
/* Says why the daemon has no network, and how to give it one. */
void advise_on_closed_network(const Report__Network *network);
