/* The settings parser: what reads the same, what is refused and how, and what a reload keeps. */
#include "daemon/config/device_list.h"
#include "daemon/config/setting.h"
#include "tests/e2e/harness/harness.h"

#include <fcntl.h>

static struct config config, other;

static void log_to_file(void)
{
	AUTO_CLOSE int log = open("settings.log", O_WRONLY | O_CREAT | O_APPEND, 0600);

	expect(dup2(log, STDERR_FILENO), STDERR_FILENO);
}

static bool load(struct config *into, const char *contents, const char *override)
{
	FILE *file = fopen("x.conf", "w");

	ck_assert(file && fputs(contents, file) >= 0 && !fclose(file));
	log_to_file();
	return config_load(into,
			   &(struct config_sources){ "x.conf", false, &override, !!override });
}

static void assert_logged(const char *words)
{
	require(strstr(shell("cat settings.log"), words), "the log lacks: %s", words);
}

static char *printed(const struct config *source)
{
	static char contents[1 << 16];
	FILE *out = fmemopen(contents, sizeof(contents), "w");

	config_print(source, out);
	fclose(out);
	return text("%s", contents);
}

static const char *const spellings[] = {
	"[net]\r\npeer_timeout = 90s\r\nsocket_buffer = 1536KiB\r\ndrivers = udp, dapl\r\n",
	"\ufeff[net]\npeer_timeout=90s\nsocket_buffer=1572864\ndrivers=dapl,udp",
	"  [ net ]\n  peer_timeout = 90s\n\t\tsocket_buffer\t=\t1536K\n     drivers = udp dapl\n",
	"[NET]\nPeer_Timeout = 90S\nSOCKET_BUFFER = 1536kib\nDrivers = UDP, Dapl\n",
	"[net]\npeer_timeout = \"90s\"\nsocket_buffer = '1536KiB'\ndrivers = \"udp\", \"dapl\"\n",
	"[net] # a\npeer_timeout = 90s # it's\nsocket_buffer = \"1536KiB\" ;c\ndrivers: "
	"udp,dapl,\n",
	"[net]\npeer_timeout =\u00a01.5 min\nsocket_buffer = 1.5 MiB\n[shm]\n[net]\ndrivers = udp, "
	"dapl\n",
	"net.peer_timeout = 90000ms\nnet.socket_buffer = 1536 KB\nnet.drivers = udp, dapl\n",
};

START_TEST(every_spelling_reads_the_same)
{
	ck_assert(load(&config, spellings[_i], NULL));
	ck_assert_uint_eq(config.net.peer_timeout_ns, SEC(90));
	ck_assert_uint_eq(config.net.socket_buffer, KIB(1536));
	ck_assert_uint_eq(config.net.drivers, DRIVER_UDP | DRIVER_DAPL);
}
END_TEST

static const char *const device_spellings[] = {
	"eth0, ib[01]",
	"\u201ceth0\u201d, \u2018ib[01]\u2019",
	"\u201ceth0, ib[01]\" # it's \u201cfine\u201d",
	"[eth0, ib[01]]",
	"[ \"eth0\",'ib[01]' ]",
	"{eth0 ib[01]}",
	"eth\u200b0,\u00a0\u200eib[01]\u2060",
};

START_TEST(every_spelling_of_a_list_names_the_same_devices)
{
	ck_assert(load(&config, text("[net]\nexclude = %s\n", device_spellings[_i]), NULL));
	ck_assert(load(&other, "", "net.exclude=\u200beth0 ib[01]"));
	ck_assert_uint_eq(config.net.exclude.count, 2);
	ck_assert_str_eq(config.net.exclude.items[0].name, "eth0");
	ck_assert_str_eq(config.net.exclude.items[1].name, "ib[01]");
	ck_assert_mem_eq(&config, &other, sizeof(config));
}
END_TEST

START_TEST(a_pattern_keeps_its_brackets)
{
	ck_assert(load(&config, "[net]\nexclude = [ei]*[0-9]\nlisten = [::1] [::2]\n", NULL));
	ck_assert_str_eq(config.net.exclude.items[0].name, "[ei]*[0-9]");
	ck_assert_uint_eq(config.net.listen.count, 2);
}
END_TEST

START_TEST(only_names_that_match_nothing_get_a_warning)
{
	ck_assert(load(&config, "[net]\nexclude = lo, l?, 127.0.0.0/8, lo0, 192.0.2.77", NULL));
	device_list_warn_unmatched(&config.net.exclude, "x");
	ck_assert_str_eq(shell("cat settings.log"),
			 "xportd: x: \"lo0\" matches no interface or RDMA device of this host\n"
			 "xportd: x: this host has no address in the subnet of 192.0.2.77\n");
}
END_TEST

static const struct {
	const char *written, *path;
} paths[] = {
	{ "/home/o'neil/k # it's mine", "/home/o'neil/k" },
	{ "'/home/o'neil/k' # it's mine", "/home/o'neil/k" },
	{ "\"/home/o'neil/k #2\" ; \"mine\"", "/home/o'neil/k #2" },
	{ "/home/o\u2019neil/k # it\u2019s mine", "/home/o\u2019neil/k" },
	{ "\u201c/a #b\u201d", "/a #b" },
	{ "/the dogs' k#1 # the cats'", "/the dogs' k#1" },
};

START_TEST(an_apostrophe_is_no_quote)
{
	ck_assert(load(&config, text("[net]\nkey_file = %s\n", paths[_i].written), NULL));
	ck_assert_str_eq(config.net.key_file, paths[_i].path);
	ck_assert(load(&other, printed(&config), NULL));
	ck_assert_str_eq(other.net.key_file, paths[_i].path);
}
END_TEST

START_TEST(the_wrong_file_gets_a_screenful_of_errors)
{
	log_to_file();
	shell("yes 'Jan 2 10:00:01 node1 cron: started' | head -n 450000 >syslog");
	ck_assert(!config_load(&config, &(struct config_sources){ "syslog", false, NULL, 0 }));
	ck_assert_str_eq(shell("wc -l <settings.log"), "21\n");
	assert_logged("is this the right file?");
}
END_TEST

START_TEST(long_lines_are_read_whole)
{
	const char *path = text("/%03000d #1", 7);

	ck_assert(load(&config,
		       text("#%099999d\n[net]\nkey_file%5000s= \"%s\" # %05000d\nport = 9\n", 0, "",
			    path, 0),
		       NULL));
	ck_assert_str_eq(config.net.key_file, path);
	ck_assert_uint_eq(config.net.port, 9);
}
END_TEST

static const struct {
	const char *contents, *complaint;
} mistakes[] = {
	{ "[net]\n\npeer_timeout = 5", "x.conf:3: net.peer_timeout: \"5\" needs a unit "
				       "(allowed: 100ms to 1h; default: 30s)" },
	{ "[net]\npeer_timout = 5s", "x.conf:2: net.peer_timout: no such setting; the nearest is "
				     "net.peer_timeout" },
	{ "[shm]\nlisten = all", "the nearest is net.listen" },
	{ "fbox_max = 1", "the nearest is shm.fbox_max" },
	{ "[net]\nport = 1\n[NET]\nPort = 1", "x.conf:4: net.port: already set on line 2" },
	{ "[net]\nport = 65536", "is out of range (allowed: 1 to 65535; default: 7476)" },
	{ "[net]\nport = 7,476", "is not a whole number" },
	{ "[net]\nport =", "is not a whole number" },
	{ "[shm]\nfbox_max = -18446744073709551615", "is out of range" },
	{ "[quota]\nmemory = 16777217 TiB", "is out of range" },
	{ "[quota]\nmemory = 1,5 GiB", "has an unknown unit" },
	{ "[quota]\nmemory = 2000000.000", "has too fine a fraction" },
	{ "[net]\nsecurity = off", "allowed: one of encrypt, none" },
	{ "[net]\ndrivers = udp, tcp", "allowed: auto, or any of udp, fabric, dapl" },
	{ "[net]\nlisten =", "is empty" },
	{ "[net]\nlisten = 10.0.0.1:7476", "other than an IP address" },
	{ "[net]\nexclude = 10.0.0.0/33", "bad prefix length" },
	{ "[net]\nexclude = 10.0.0", "bad subnet" },
	{ "[net]\nkey_file = \"/open", "stray quote" },
	{ "[net]\ninclude = a\nexclude = b", "x.conf:2: net.include (a) cannot go with" },
	{ "[shm]\npool_initial = 8MiB\npool_max = 2MiB", "must not exceed shm.pool_max (2MiB)" },
	{ "[control]\nmode = 0680", "is not an octal number" },
	{ "[control]\ngroup = no-such-group", "is not a group" },
	{ "[control]\nreserved_ports = 9-5:0", "bad range" },
	{ "[control]\nreserved_ports = 5-9:0, 9:1", "overlap" },
	{ "[control]\nreserved_ports = 5:no-such-user", "not a user" },
	{ "[net] port = 1", "x.conf:1: \"[net] port = 1\" is neither" },
	{ "[net]\nport 1\nlisten", "x.conf:3: \"listen\" is neither" },
	{ "# old\r[net]\rport = 1\r", "CR alone" },
	{ "[net]\nport = \033[2J", "\"\\x1b[2J\"" },
};

START_TEST(a_mistake_is_refused_with_its_place_and_cause)
{
	ck_assert(!load(&config, mistakes[_i].contents, NULL));
	assert_logged(mistakes[_i].complaint);
}
END_TEST

START_TEST(only_the_default_file_may_be_missing)
{
	log_to_file();
	ck_assert(config_load(&config, &(struct config_sources){ "absent", true, NULL, 0 }));
	ck_assert(!config_load(&config, &(struct config_sources){ "absent", false, NULL, 0 }));
	assert_logged("absent: No such file");
	ck_assert(!config_load(&config, &(struct config_sources){ ".", true, NULL, 0 }));
	assert_logged(".: Is a directory");
	ck_assert(!config_load(&config, &(struct config_sources){ "/dev/zero", true, NULL, 0 }));
	assert_logged("not plain text");
}
END_TEST

START_TEST(an_override_beats_the_file)
{
	ck_assert(load(&config, "[net]\nlisten = ::1, ::2\n", "Net.Listen = 10.0.0.1"));
	ck_assert_uint_eq(config.net.listen.count, 1);
	ck_assert_str_eq(ip_format(&config.net.listen.items[0]).text, "10.0.0.1");
	ck_assert(!load(&config, "", "net.port"));
	assert_logged("-o: \"net.port\" is not SECTION.KEY=VALUE");
}
END_TEST

START_TEST(printed_settings_load_back)
{
	ck_assert(load(&config,
		       "[control]\ngroup = 0\nmode = 666\nreserved_ports = 80 : root, 90-99:77\n"
		       "[daemon]\nspin = 0\nlog_level = debug\n[shm]\nfbox_size = 65537\n"
		       "[net]\nlisten = 10.0.0.1 [fd00::1]\nkey_file = \"/a #b\"\n"
		       "exclude = ib*, 10.1.0.0/16, fd00::/8, 10.2.0.1\ncompare_subnet = off\n",
		       NULL));
	ck_assert_uint_eq(config.net.exclude.items[1].prefix_bits, 112);
	ck_assert(load(&other, printed(&config), NULL));
	ck_assert_mem_eq(&config, &other, sizeof(config));
}
END_TEST

START_TEST(a_reload_keeps_and_names_what_needs_a_restart)
{
	ck_assert(load(&config, "", NULL));
	ck_assert(load(&other, "[net]\nport = 1\npeer_timeout = 1s\n", NULL));
	config_keep_fixed(&other, &config);
	ck_assert_uint_eq(other.net.port, 7476);
	ck_assert_uint_eq(other.net.peer_timeout_ns, SEC(1));
	ck_assert_str_eq(shell("cat settings.log"),
			 "xportd: net.port has changed, and needs a restart to take effect\n");
}
END_TEST

START_TEST(low_and_reserved_ports_have_owners)
{
	ck_assert(load(&config, "", "control.reserved_ports=80:1000, 7000-7099:1001"));
	ck_assert(config_allows_port(&config, 0, 1) && config_allows_port(&config, 0, 7000));
	ck_assert(config_allows_port(&config, 1000, 80) && !config_allows_port(&config, 1001, 80));
	ck_assert(!config_allows_port(&config, 1000, 1023));
	ck_assert(config_allows_port(&config, 1000, 1024));
	ck_assert(!config_allows_port(&config, 1000, 7099));
	ck_assert(config_allows_port(&config, 1001, 7099));
	ck_assert(config_allows_port(&config, 1000, 7100));
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(every_spelling_reads_the_same, COUNT_OF(spellings));
	harness_add_loop(every_spelling_of_a_list_names_the_same_devices,
			 COUNT_OF(device_spellings));
	harness_add(a_pattern_keeps_its_brackets);
	harness_add(only_names_that_match_nothing_get_a_warning);
	harness_add_loop(an_apostrophe_is_no_quote, COUNT_OF(paths));
	harness_add(the_wrong_file_gets_a_screenful_of_errors);
	harness_add(long_lines_are_read_whole);
	harness_add_loop(a_mistake_is_refused_with_its_place_and_cause, COUNT_OF(mistakes));
	harness_add(only_the_default_file_may_be_missing);
	harness_add(an_override_beats_the_file);
	harness_add(printed_settings_load_back);
	harness_add(a_reload_keeps_and_names_what_needs_a_restart);
	harness_add(low_and_reserved_ports_have_owners);
	return harness_run(argc, argv);
}
