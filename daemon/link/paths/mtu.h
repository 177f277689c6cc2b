/* The search for the largest packet that a path carries, by probes alone: ICMP is not needed.
 *
 * It tries the devices' limit first, and bisects if that fails. A size is condemned only by several
 * losses in a row, so that stray loss does not shrink it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct mtu {
	uint16_t floor, ceiling;
	uint16_t works;	  /* the size in use */
	uint16_t fails;	  /* the least size that did not cross; above the ceiling if none */
	uint16_t trying;  /* 0 when no search is on */
	uint16_t suspect; /* the size of data packets that keep getting lost */
	uint8_t losses, strikes;
	bool probe_due;
};

void mtu_init(struct mtu *mtu, uint32_t floor, uint32_t ceiling);
/* Starts from the ceiling again, and checks the size in use if that is the ceiling. */
void mtu_search(struct mtu *mtu);
void mtu_on_probe(struct mtu *mtu, uint16_t size, bool lost);
/* Repeated loss of large data packets, with none acknowledged, has the size in use checked. */
void mtu_on_data(struct mtu *mtu, uint16_t size, bool lost);
