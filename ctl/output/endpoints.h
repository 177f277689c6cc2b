/* The tables of users and endpoints. */
#pragma once

#include "proto/report.pb-c.h"

void print_users(const Report__Report *report);
/* The endpoints are sorted by port, and the senders by port and user. */
void print_endpoints(const Report__Report *report);
