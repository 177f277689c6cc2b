/* Messages for libfabric's log, which FI_LOG_LEVEL turns on. */
#pragma once

#include <errno.h>
#include <rdma/providers/fi_log.h>

/* libfabric knows the provider, its log and its variables by this. The entry point fills it in. */
extern struct fi_provider xport_provider;

#define log_info(...) FI_INFO(&xport_provider, FI_LOG_CORE, __VA_ARGS__)
#define log_warning(...) FI_WARN(&xport_provider, FI_LOG_EP_CTRL, __VA_ARGS__)
