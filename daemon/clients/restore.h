/* Takes over from an earlier daemon: matches the ledger's records with the stored descriptors, and
 * drops whatever lacks its other half. */
#pragma once

#include "daemon/clients/state.h"

/* Opens the ledger, which is new unless a usable one is stored. Takes every descriptor. */
int restore(struct clients *clients, const struct store_contents *contents);
/* Sets the restored flows going, once the network is open. */
void restore_resume(struct clients *clients);
