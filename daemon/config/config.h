/* The daemon's settings, as read from the defaults, the file and the command line. A config is a
 * plain value: it owns no memory, and every field has passed the range in its table row. */
#pragma once

#include "daemon/config/dapl.h"
#include "daemon/config/lists.h"

#include <limits.h>
#include <stdio.h>

#define DEFAULT_KEY_FILE "/etc/xportd.key"

enum { FIRST_PUBLIC_PORT = 1024 };

enum net_security { SECURITY_ENCRYPT, SECURITY_NONE };
enum net_driver { DRIVER_UDP = 1 << 0, DRIVER_FABRIC = 1 << 1, DRIVER_DAPL = 1 << 2 };
enum fabric_provider { PROVIDER_AUTO, PROVIDER_USNIC, PROVIDER_VERBS, PROVIDER_EFA, PROVIDER_UDP };

struct config {
	struct {
		struct socket_group group;
		uint64_t mode;
		struct reservation_list reserved_ports;
	} control;
	struct {
		uint64_t spin_ns, boost, drain_timeout_ns, keeper_timeout_ns;
		unsigned log_level; /* counts from LOG_ERR */
	} daemon;
	struct {
		uint64_t fbox_threshold, fbox_max, fbox_size;
		uint64_t pool_initial, pool_step, pool_max;
	} shm;
	struct {
		uint64_t memory, endpoints, flows;
	} quota;
	struct {
		struct ip_list listen; /* empty: all addresses */
		uint64_t port;
		char key_file[PATH_MAX];   /* as the operator knows it */
		char key_source[PATH_MAX]; /* what to read: key_file, or the service's copy of it */
		enum net_security security;
		unsigned drivers;		     /* a set of enum net_driver; 0 is "auto" */
		struct device_list include, exclude; /* at least one is empty */
		bool compare_subnet;
		uint64_t peer_timeout_ns, idle_timeout_ns, rekey_interval_ns, socket_buffer;
	} net;
	struct {
		enum fabric_provider provider;
		uint64_t port, send_queue, receive_queue;
	} fabric;
	struct dapl_config dapl;
};

struct config_sources {
	const char *file; /* NULL: none */
	bool file_is_optional;
	const char *const *overrides; /* each SECTION.KEY=VALUE */
	size_t override_count;
	const char *key_file; /* in place of DEFAULT_KEY_FILE, or NULL */
};

/* Logs every mistake with its place, and then returns false. Empty sources give the defaults. */
bool config_load(struct config *config, const struct config_sources *sources);
/* Writes a file that loads as @config. */
void config_print(const struct config *config, FILE *out);
/* Takes back from @next each change that needs a restart, and logs its name. */
void config_keep_fixed(struct config *next, const struct config *running);

/* Whether @uid may bind @port: below 1024 is root's, and control.reserved_ports gives ranges to
 * users. */
bool config_allows_port(const struct config *config, uid_t uid, uint16_t port);
