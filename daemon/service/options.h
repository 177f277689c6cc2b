/* xportd's command line, and the settings that it leads to. */
#pragma once

#include "daemon/config/config.h"

enum action { ACTION_RUN, ACTION_CHECK, ACTION_PRINT_CONFIG, ACTION_PREPARE, ACTION_KEEPER };

struct options {
	enum action action;
	struct config_sources sources;
	const char *key_copy, *unit; /* each may be NULL */
};

/* Exits after --help, --version or a mistake. It keeps the overrides in @overrides, which must
 * have room for @argc. */
struct options options_parse(int argc, char **argv, const char **overrides);
/* Reads the settings and checks the key file. Logs every mistake, and then returns false. */
bool options_load(const struct options *options, struct config *config);
