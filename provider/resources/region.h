/* A domain's memory regions: what peers may read and write, under which key. */
#pragma once

#include "provider/resources/counter.h"

#include <rdma/fi_domain.h>
#include <uthash.h>

/* The modes from before version 1.5, whose names version 2 warns about. */
enum { MR_BASIC = 1 << 0, MR_SCALABLE = 1 << 1 };

struct regions {
	struct progress *progress;
	struct region *by_key; /* hash table */
	bool by_address;       /* peers give virtual addresses, not offsets */
	bool chooses_keys;
	uint64_t last_key;
};

struct region {
	struct fid_mr fid;
	struct regions *regions; /* NULL once it is closed */
	uintptr_t base;
	size_t len;
	uint64_t origin; /* the address that peers give for the first byte */
	uint64_t access;
	struct counter *writes;
	unsigned references;
	UT_hash_handle hh;
};

void regions_init(struct regions *regions, struct progress *progress, int mr_mode);
int region_open(struct regions *regions, const struct fi_mr_attr *attr, uint64_t flags,
		struct fid_mr **fid);

/* The rest need the domain's lock. */
/* Returns NULL unless @key grants @access to all @len bytes at @address. */
struct region *region_find(const struct regions *regions, uint64_t key, uint64_t address,
			   uint64_t len, uint64_t access);

static inline void *region_at(const struct region *region, uint64_t address)
{
	return (void *)(region->base + (address - region->origin));
}

/* A reference keeps the struct, so that its holder can see that the region was closed. */
struct region *region_hold(struct region *region);
void region_release(struct region *region);

static inline bool region_is_closed(const struct region *region)
{
	return !region->regions;
}
