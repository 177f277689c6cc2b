/* Turns what a link's streams and paths have to say into bursts of packets. */
#pragma once

#include "daemon/link/link.h"

/* Sends a bounded amount, and returns whether more could go at once. */
bool link_send(struct link *link);
