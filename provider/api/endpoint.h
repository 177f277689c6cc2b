/* A reliable datagram endpoint: opening, binding and closing one. */
#pragma once

#include "provider/api/posting.h"

int endpoint_open(struct progress *progress, struct regions *regions, const struct fi_info *info,
		  struct fid_ep **fid, void *context);
