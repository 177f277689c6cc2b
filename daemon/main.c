/* xportd: one daemon for each node. */
#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/service/prepare.h"
#include "daemon/service/service.h"
#include "daemon/state/keeper.h"

#include <string.h>
#include <sysexits.h>

static int check(const struct options *options)
{
	static struct config config;

	return options_load(options, &config) ? EXIT_SUCCESS : EX_CONFIG;
}

/* It leaves the key file alone, so that any user can run it. */
static int print_config(const struct options *options)
{
	static struct config config;

	if (!config_load(&config, &options->sources))
		return EX_CONFIG;
	config_print(&config, stdout);
	if (!fflush(stdout) && !ferror(stdout))
		return EXIT_SUCCESS;
	log_error("cannot write the settings: %m");
	return EXIT_FAILURE;
}

static int run_keeper(const struct options *options)
{
	return keeper_run_activated();
}

int main(int argc, char **argv)
{
	static int (*const actions[])(const struct options *options) = {
		[ACTION_RUN] = service_run,	      [ACTION_CHECK] = check,
		[ACTION_PRINT_CONFIG] = print_config, [ACTION_PREPARE] = prepare,
		[ACTION_KEEPER] = run_keeper,
	};

	if (argc == 1 && !strcmp(argv[0], KEEPER_NAME))
		return keeper_run_detached();

	AUTO_FREE const char **overrides = calloc((size_t)argc + 1, sizeof(*overrides));
	if (!overrides)
		return EXIT_FAILURE;

	struct options options = options_parse(argc, argv, overrides);
	return actions[options.action](&options);
}
