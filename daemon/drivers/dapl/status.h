/* DAT's results, in words for an operator. */
#pragma once

#include <dat2/udat.h>

#define STATUS_NO_MEMORY (DAT_CLASS_ERROR | DAT_INSUFFICIENT_RESOURCES)

static inline const char *status_text(DAT_RETURN status)
{
	const char *major = "an unknown error", *minor;

	if (DAT_GET_TYPE(status) == DAT_INSUFFICIENT_RESOURCES)
		return "out of memory or adapter resources; is the limit on locked memory too low?";
	dat_strerror(DAT_GET_TYPE(status), &major, &minor);
	return major;
}
