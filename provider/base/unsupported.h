/* libfabric calls through its tables without looking, so an entry that the provider does not
 * support must still lead somewhere. */
#pragma once

#include <rdma/fabric.h>

/* Returns -FI_ENOSYS, as an int or a ssize_t, whatever the arguments. */
ssize_t unsupported(void);

#define UNSUPPORTED ((void *)unsupported)
