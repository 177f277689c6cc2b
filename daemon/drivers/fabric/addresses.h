/* A device's address vector, and the remote rails in it.
 *
 * No call here waits for the network. Where a provider would, a thread makes every insertion and
 * removal, one batch at a time: usnic keeps its addresses in a list that has no lock. */
#pragma once

#include "daemon/drivers/fabric/provider.h"

#include <rdma/fi_domain.h>

struct addresses;
/* A remote rail: one address for each channel. Counted references; the loop's thread only. */
struct destination;

/* Returns 0 or a negative libfabric error. */
int addresses_open(struct addresses **addresses, const struct provider *provider,
		   struct fid_fabric *fabric, struct fid_domain *domain);
/* Comes after the last destination_release(), and waits for a batch under way. Takes NULL. */
void addresses_close(struct addresses *addresses);
struct fid *addresses_fid(const struct addresses *addresses);

/* Starts to resolve @remote, and returns one reference. NULL: no memory. */
struct destination *destination_open(struct addresses *addresses, const struct rail_info *remote);
struct destination *destination_hold(struct destination *destination);
void destination_release(struct destination *destination);

/* Whether it can be sent to, which then lasts. If resolving failed, this tries again at times. */
bool destination_is_ready(struct destination *destination);
fi_addr_t destination_address(const struct destination *destination, enum channel channel);
