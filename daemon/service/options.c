#include "daemon/service/options.h"

#include "daemon/base/log.h"
#include "daemon/config/device_list.h"
#include "daemon/crypto/key.h"
#include "daemon/crypto/noise.h"
#include "proto/control.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <sysexits.h>

enum { OPTION_KEY_COPY = 256, OPTION_UNIT, OPTION_ACTION };
enum { INSTANCE_NAME_MAX = 64 };
#define INSTANCE_NAME_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

static const char usage[] =
	"Usage: xportd [-i NAME] [-c FILE] [-o SECTION.KEY=VALUE]... [--check] [--print-config]\n"
	"Carry xport messages for this node. It stays in the foreground.\n"
	"\n"
	"  -i, --instance NAME  use the settings, key and socket of xportd@NAME\n"
	"  -c, --config FILE    read FILE instead of " CONFIG_PATH "\n"
	"  -o, --option SECTION.KEY=VALUE\n"
	"                       override a setting; the last one wins\n"
	"      --check          check the settings and the key file, and exit\n"
	"      --print-config   print every setting as a file, and exit\n"
	"  -h, --help           print this help\n"
	"  -V, --version        print the version\n"
	"\n"
	"For the systemd units:\n"
	"      --key-copy FILE  read the keys from FILE, a copy of net.key_file\n"
	"      --prepare        as root: make that copy, set the socket's rights, and exit\n"
	"      --unit UNIT      with --prepare: give UNIT the CPU weight of daemon.boost\n"
	"      --keeper         be the keeper, on the socket that systemd passes\n"
	"\n"
	"SIGHUP reloads, SIGTERM exits for a restart, SIGUSR1 drains and stops for good.\n"
	"\n"
	"Examples:\n"
	"  XPORT_SOCKET=/tmp/xport.sock xportd       a daemon of your own\n"
	"  xportd -o net.listen=10.0.0.1 --check     try a setting\n"
	"\n"
	"See xportd(8) and xportd.conf(5).\n";

static const struct option long_options[] = {
	{ "instance", required_argument, NULL, 'i' },
	{ "config", required_argument, NULL, 'c' },
	{ "option", required_argument, NULL, 'o' },
	{ "check", no_argument, NULL, OPTION_ACTION + ACTION_CHECK },
	{ "print-config", no_argument, NULL, OPTION_ACTION + ACTION_PRINT_CONFIG },
	{ "prepare", no_argument, NULL, OPTION_ACTION + ACTION_PREPARE },
	{ "key-copy", required_argument, NULL, OPTION_KEY_COPY },
	{ "unit", required_argument, NULL, OPTION_UNIT },
	{ "keeper", no_argument, NULL, OPTION_ACTION + ACTION_KEEPER },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static _Noreturn void exit_for_usage(void)
{
	fputs("Try 'xportd --help'.\n", stderr);
	exit(EX_USAGE);
}

/* Puts "@NAME" before the suffix of @path. */
static char *name_path(char *named, const char *path, const char *name)
{
	const char *suffix = strrchr(path, '.');

	snprintf(named, PATH_MAX, "%.*s@%s%s", (int)(suffix - path), path, name, suffix);
	return named;
}

static void use_instance(struct config_sources *sources, const char *name)
{
	static char file[PATH_MAX], key_file[PATH_MAX];
	char socket[PATH_MAX];

	if (!*name || name[strspn(name, INSTANCE_NAME_BYTES)] || strlen(name) > INSTANCE_NAME_MAX) {
		log_error("--instance: \"%s\" is not 1 to %d letters, digits, '.', '_' or '-'",
			  name, INSTANCE_NAME_MAX);
		exit_for_usage();
	}
	if (sources->file_is_optional)
		sources->file = name_path(file, CONFIG_PATH, name);
	sources->key_file = name_path(key_file, DEFAULT_KEY_FILE, name);
	setenv("XPORT_SOCKET", name_path(socket, CONTROL_SOCKET_PATH, name), false);
}

static void check_usage(const struct options *options, const char *stray)
{
	if (stray)
		log_error("unexpected argument \"%s\"", stray);
	else if (options->action == ACTION_PREPARE && !options->key_copy)
		log_error("--prepare needs --key-copy");
	else if (options->action != ACTION_PREPARE && options->unit)
		log_error("--unit needs --prepare");
	else
		return;
	exit_for_usage();
}

struct options options_parse(int argc, char **argv, const char **overrides)
{
	struct options options = { .sources = { CONFIG_PATH, true, overrides, 0 } };
	const char *instance = NULL;

	for (int option; (option = getopt_long(argc, argv, "i:c:o:hV", long_options, NULL)) >= 0;) {
		if (option == 'c') {
			options.sources.file = optarg;
			options.sources.file_is_optional = false;
		} else if (option == 'i') {
			instance = optarg;
		} else if (option == 'o') {
			overrides[options.sources.override_count++] = optarg;
		} else if (option == OPTION_KEY_COPY) {
			options.key_copy = optarg;
		} else if (option == OPTION_UNIT) {
			options.unit = optarg;
		} else if (option > OPTION_ACTION) {
			options.action = option - OPTION_ACTION;
		} else if (option == 'h' || option == 'V') {
			fputs(option == 'h' ? usage : "xportd " XPORT_VERSION "\n", stdout);
			exit(EXIT_SUCCESS);
		} else {
			exit_for_usage();
		}
	}
	check_usage(&options, argv[optind]);
	if (instance)
		use_instance(&options.sources, instance);
	return options;
}

/* Whoever names a key file expects the network to open. */
static bool may_lack_key(const struct options *options, const struct config *config)
{
	return !strcmp(config->net.key_file, options->sources.key_file ?: DEFAULT_KEY_FILE) ||
	       key_file_is_null(config->net.key_file);
}

static bool keys_are_sound(const struct options *options, const struct config *config)
{
	struct keyring ring;
	struct key_error error;

	int r = keyring_load(&ring, config->net.key_source, config->net.key_file, &error);
	explicit_bzero(&ring, sizeof(ring));
	/* A key that fails to load for lack of memory may only lack an algorithm. */
	if ((!r || r == -ENOMEM) && noise_self_test() < 0) {
		log_error("cannot encrypt: OpenSSL offers no X25519, as in FIPS mode; let "
			  "OPENSSL_CONF name a configuration with its default provider");
		return false;
	}
	if (!r || (r == -ENOENT && may_lack_key(options, config)))
		return true;
	log_error("%s (net.key_file)%s", error.text,
		  r == -ENOENT
			  ? "; make it with `xportctl keygen`, or name /dev/null for no network"
			  : "");
	return false;
}

bool options_load(const struct options *options, struct config *config)
{
	if (!config_load(config, &options->sources))
		return false;
	device_list_warn_unmatched(&config->net.include, "net.include");
	device_list_warn_unmatched(&config->net.exclude, "net.exclude");
	if (options->key_copy)
		snprintf(config->net.key_source, sizeof(config->net.key_source), "%s",
			 options->key_copy);
	return config->net.security == SECURITY_NONE || keys_are_sound(options, config);
}
