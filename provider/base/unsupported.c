#include "provider/base/unsupported.h"

ssize_t unsupported(void)
{
	return -FI_ENOSYS;
}
