#include "provider/base/log.h"

struct fi_provider xport_provider = { .name = "xport" };
