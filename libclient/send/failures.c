#include "libclient/send/failures.h"

#include "libclient/base/addr.h"

#include <stdlib.h>

enum { PAGE_PORTS = 32 };

struct failure_page {
	struct place place; /* of its first port */
	uint32_t used;	    /* a bit for each port */
	uint8_t errors[PAGE_PORTS];
	uint64_t incarnations[PAGE_PORTS];
	UT_hash_handle hh;
};

static struct place page_place(const struct xport_addr *addr)
{
	struct place place = place_of(addr);

	place.port -= place.port % PAGE_PORTS;
	return place;
}

static struct failure_page *page_of(const struct failures *failures, const struct xport_addr *addr)
{
	struct place place = page_place(addr);
	struct failure_page *page;

	HASH_FIND(hh, failures->pages, &place, sizeof(place), page);
	return page;
}

bool failures_add(struct failures *failures, const struct xport_addr *addr, int error)
{
	struct failure_page *page = page_of(failures, addr);
	unsigned index = addr->port % PAGE_PORTS;

	if (!page) {
		page = calloc(1, sizeof(*page));
		if (!page)
			return false;
		page->place = page_place(addr);
		HASH_ADD(hh, failures->pages, place, sizeof(page->place), page);
		if (!page->hh.tbl) {
			free(page);
			return false;
		}
	}
	page->used |= UINT32_C(1) << index;
	page->errors[index] = (uint8_t)-error;
	page->incarnations[index] = addr->incarnation;
	return true;
}

int failures_find(const struct failures *failures, const struct xport_addr *addr)
{
	const struct failure_page *page = failures->pages ? page_of(failures, addr) : NULL;
	unsigned index = addr->port % PAGE_PORTS;

	if (!page || !(page->used >> index & 1) ||
	    (addr->incarnation && addr->incarnation != page->incarnations[index]))
		return 0;
	return -page->errors[index];
}

static void page_free(struct failures *failures, struct failure_page *page)
{
	HASH_DEL(failures->pages, page);
	free(page);
}

void failures_remove(struct failures *failures, const struct xport_addr *addr)
{
	struct failure_page *page = failures_find(failures, addr) ? page_of(failures, addr) : NULL;

	if (page && !(page->used &= ~(UINT32_C(1) << addr->port % PAGE_PORTS)))
		page_free(failures, page);
}

int failures_any(const struct failures *failures)
{
	const struct failure_page *page = failures->pages;

	return page ? -page->errors[__builtin_ctz(page->used)] : 0;
}

void failures_clear(struct failures *failures)
{
	while (failures->pages)
		page_free(failures, failures->pages);
}
