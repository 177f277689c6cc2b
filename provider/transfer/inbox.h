/* An endpoint's progress: takes records and events from xport, and retries what had to wait. */
#pragma once

#include "provider/transfer/transport.h"

/* The poll of a transport's `source`. */
bool inbox_poll(struct poll_source *source);
