/* Every setting outside [dapl]. xportd.conf(5) says what each is for. */
#include "daemon/config/setting.h"

static const struct setting rows[] = {
	{ "control.group", &type_group, FIELD(control.group), .fallback = "auto", .live = true },
	{ "control.mode", &type_mode, FIELD(control.mode), .fallback = "0660", .min = 0600,
	  .max = 0777, .live = true },
	{ "control.reserved_ports", &type_reservations, FIELD(control.reserved_ports),
	  .fallback = "", .live = true },

	{ "daemon.log_level", &type_choice, FIELD(daemon.log_level), .fallback = "info",
	  WORDS("error", "warning", "notice", "info", "debug"), .live = true },
	{ "daemon.spin", &type_duration, FIELD(daemon.spin_ns), .fallback = "200us", .max = SEC(1),
	  .live = true },
	{ "daemon.boost", &type_count, FIELD(daemon.boost), .fallback = "5", .max = 20,
	  .live = true },
	{ "daemon.drain_timeout", &type_duration, FIELD(daemon.drain_timeout_ns), .fallback = "5s",
	  .max = SEC(60), .live = true },
	{ "daemon.keeper_timeout", &type_duration, FIELD(daemon.keeper_timeout_ns),
	  .fallback = "30s", .min = MSEC(100), .max = SEC(86400), .live = true },

	{ "net.listen", &type_ips, FIELD(net.listen), .fallback = "all" },
	{ "net.port", &type_count, FIELD(net.port), .fallback = "7476", .min = 1, .max = 65535 },
	{ "net.key_file", &type_path, FIELD(net.key_file), .fallback = DEFAULT_KEY_FILE,
	  .live = true },
	{ "net.security", &type_choice, FIELD(net.security), .fallback = "encrypt",
	  WORDS("encrypt", "none") },
	{ "net.drivers", &type_set, FIELD(net.drivers), .fallback = "auto",
	  WORDS("udp", "fabric", "dapl") },
	{ "net.include", &type_devices, FIELD(net.include), .fallback = "" },
	{ "net.exclude", &type_devices, FIELD(net.exclude), .fallback = "" },
	{ "net.compare_subnet", &type_bool, FIELD(net.compare_subnet), .fallback = "yes" },
	{ "net.peer_timeout", &type_duration, FIELD(net.peer_timeout_ns), .fallback = "30s",
	  .min = MSEC(100), .max = SEC(3600), .live = true },
	{ "net.idle_timeout", &type_duration, FIELD(net.idle_timeout_ns), .fallback = "1min",
	  .min = MSEC(100), .max = SEC(86400), .live = true },
	{ "net.rekey_interval", &type_duration, FIELD(net.rekey_interval_ns), .fallback = "1h",
	  .min = MSEC(100), .max = SEC(86400), .live = true },
	{ "net.socket_buffer", &type_size, FIELD(net.socket_buffer), .fallback = "4MiB",
	  .min = KIB(64), .max = GIB(1) },

	{ "fabric.provider", &type_choice, FIELD(fabric.provider), .fallback = "auto",
	  WORDS("auto", "usnic", "verbs", "efa", "udp") },
	{ "fabric.port", &type_count, FIELD(fabric.port), .fallback = "0", .max = 65534 },
	{ "fabric.send_queue", &type_count, FIELD(fabric.send_queue), .fallback = "256", .min = 16,
	  .max = 32768 },
	{ "fabric.receive_queue", &type_count, FIELD(fabric.receive_queue), .fallback = "1024",
	  .min = 16, .max = 32768 },

	{ "shm.fbox_threshold", &type_count, FIELD(shm.fbox_threshold), .fallback = "16",
	  .max = 1000000000, .live = true },
	{ "shm.fbox_max", &type_count, FIELD(shm.fbox_max), .fallback = "32", .max = 1024,
	  .live = true },
	{ "shm.fbox_size", &type_size, FIELD(shm.fbox_size), .fallback = "4MiB", .min = KIB(64),
	  .max = MIB(64), .live = true },
	{ "shm.pool_initial", &type_size, FIELD(shm.pool_initial), .fallback = "1MiB",
	  .min = KIB(64), .max = GIB(1), .live = true },
	{ "shm.pool_step", &type_size, FIELD(shm.pool_step), .fallback = "1MiB", .min = KIB(64),
	  .max = GIB(1), .live = true },
	{ "shm.pool_max", &type_size, FIELD(shm.pool_max), .fallback = "4GiB", .min = MIB(1),
	  .max = GIB(64), .live = true },

	{ "quota.memory", &type_size, FIELD(quota.memory), .fallback = "16GiB", .min = MIB(1),
	  .max = GIB(65536), .live = true },
	{ "quota.endpoints", &type_count, FIELD(quota.endpoints), .fallback = "16384", .min = 1,
	  .max = 65535, .live = true },
	{ "quota.flows", &type_count, FIELD(quota.flows), .fallback = "262144", .min = 1,
	  .max = 16777216, .live = true },
};

static struct conflict check(const struct config *config)
{
	if (config->shm.pool_initial > config->shm.pool_max)
		return (struct conflict){ "shm.pool_initial", "shm.pool_max", "must not exceed" };
	if (config->net.include.count && config->net.exclude.count)
		return (struct conflict){ "net.include", "net.exclude", "cannot go with" };
	return (struct conflict){ 0 };
}

const struct setting_table core_settings = { rows, COUNT_OF(rows), check };
