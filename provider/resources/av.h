/* An address vector. Maps and tables are alike: an fi_addr_t is the lowest index that was free. */
#pragma once

#include "provider/resources/progress.h"

#include <rdma/fi_domain.h>

struct av {
	struct fid_av fid;
	struct progress *progress;
	struct av_entry **entries; /* NULL where one was removed */
	size_t count, capacity;
	size_t first_free;	      /* no lower index is free */
	struct av_entry *by_identity; /* hash table */
	size_t plain_count;	      /* entries that name a port, and no particular holder */
	uint64_t changes, removals;   /* so that an endpoint can tell when its caches are stale */
	unsigned bindings;
};

int av_open(struct progress *progress, struct fi_av_attr *attr, struct fid_av **fid, void *context);

/* These need the domain's lock. */
/* NULL if @index is not in use. */
const struct xport_addr *av_get(const struct av *av, fi_addr_t index);
/* The index of the endpoint that sent to @xport as @from, or FI_ADDR_NOTAVAIL. */
fi_addr_t av_find(const struct av *av, struct xport *xport, const struct xport_addr *from);
