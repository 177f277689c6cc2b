/* The rail's poll() and prepare_sleep(): everything that happens without being asked for. */
#pragma once

#include "daemon/base/rail.h"

bool progress_poll(struct rail *rail, struct rail_receiver *receiver);
bool progress_prepare_sleep(struct rail *rail);
