/* The command line. Its two tables drive parsing and help alike. */
#include "ctl/commands/command.h"
#include "ctl/output/terminal.h"
#include "ctl/output/units.h"
#include "libclient/xport.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

enum flag_id {
	JSON,
	PROMETHEUS,
	WATCH,
	INTERVAL,
	LISTEN,
	SIZE,
	DURATION,
	TIMEOUT,
	QUIET,
	LOG,
	MAX_LAG,
	WAIT,
	OLDEST,
	FOLLOW,
	COUNT,
	SOCKET,
	HELP,
	VERSION,
	FLAG_COUNT,
};

#define TAKES(id) (1U << (id))
#define EVERYWHERE (TAKES(SOCKET) | TAKES(HELP) | TAKES(VERSION))

static const struct flag {
	const char *name, *value, *help;
} flags[FLAG_COUNT] = {
	[JSON] = { "json", NULL, "print JSON, with raw integers" },
	[PROMETHEUS] = { "prometheus", NULL, "print Prometheus's text format" },
	[WATCH] = { "watch", NULL, "keep showing rates" },
	[INTERVAL] = { "interval", "TIME", "time between two showings (1s)" },
	[LISTEN] = { "listen", NULL, "answer other nodes' benchmarks, on PORT (7476)" },
	[SIZE] = { "size", "SIZE", "message size (32 B, and 64 KiB for bandwidth)" },
	[DURATION] = { "duration", "TIME", "length of each measurement (1s)" },
	[TIMEOUT] = { "timeout", "TIME", "how long to wait for the other side (10s)" },
	[QUIET] = { "quiet", NULL, "show no progress" },
	[LOG] = { "log", "SIZE", "how much of the feed is kept (4 MiB)" },
	[MAX_LAG] = { "max-lag", "TIME", "wait for a slow subscriber, or 0, or forever (1s)" },
	[WAIT] = { "wait", "N", "wait for N subscribers first" },
	[OLDEST] = { "oldest", NULL, "start, and go on after a gap, at the oldest message" },
	[FOLLOW] = { "follow", NULL, "wait for the next publisher when one has gone" },
	[COUNT] = { "count", "N", "stop after N messages" },
	[SOCKET] = { "socket", "PATH", "the daemon's socket ($XPORT_SOCKET, or the system's)" },
	[HELP] = { "help", NULL, "show this help" },
	[VERSION] = { "version", NULL, "show the version" },
};

static const struct command {
	const char *name, *operands;
	int (*run)(const struct invocation *invocation);
	int operands_min, operands_max;
	unsigned flags;
	const char *help, *example;
} commands[] = {
	{ "status", "", run_status, 0, 0, TAKES(JSON),
	  "show health, rails, peers, endpoints, feeds and stuck flows", "status" },
	{ "stats", "", run_stats, 0, 0,
	  TAKES(JSON) | TAKES(PROMETHEUS) | TAKES(WATCH) | TAKES(INTERVAL), "show every counter",
	  "stats --watch" },
	{ "ping", "HOST", run_ping, 1, 1, TAKES(JSON) | TAKES(TIMEOUT),
	  "probe each path to another node", "ping node2" },
	{ "recv", "PORT", run_recv, 1, 1, TAKES(QUIET), "write one stream to standard output",
	  "recv 7000 > copy.tar" },
	{ "send", "ADDRESS [FILE]", run_send, 1, 2, TAKES(QUIET) | TAKES(TIMEOUT),
	  "send a file or standard input to `xportctl recv`", "send node2:7000 data.tar" },
	{ "publish", "PORT/TOPIC", run_publish, 1, 1, TAKES(LOG) | TAKES(MAX_LAG) | TAKES(WAIT),
	  "publish each line of standard input on a feed", "publish 7000/1 < prices.txt" },
	{ "subscribe", "ADDRESS", run_subscribe, 1, 1, TAKES(OLDEST) | TAKES(FOLLOW) | TAKES(COUNT),
	  "print each message of a feed as a line", "subscribe node2:7000/1" },
	{ "bench", "[HOST[:PORT] | --listen [PORT]]", run_bench, 0, 1,
	  TAKES(JSON) | TAKES(LISTEN) | TAKES(SIZE) | TAKES(DURATION) | TAKES(TIMEOUT),
	  "measure round trip, message rate and bandwidth", "bench node2 --size 4KiB" },
	{ "keygen", "FILE", run_keygen, 1, 1, 0,
	  "write a new cluster key to FILE, or print it for -", "keygen /etc/xportd.key" },
};

static void print_flags(unsigned taken)
{
	puts("\nOptions:");
	for (int id = 0; id < FLAG_COUNT; id++)
		if (taken & TAKES(id))
			printf("  --%s %-*s%s\n", flags[id].name, 15 - (int)strlen(flags[id].name),
			       flags[id].value ?: "", flags[id].help);
}

static void print_help(const struct command *command)
{
	if (command) {
		printf("Usage: xportctl %s [OPTION]... %s\n  %s\n", command->name,
		       command->operands, command->help);
		print_flags(command->flags | EVERYWHERE);
		printf("\nExample:\n  xportctl %s\n", command->example);
		return;
	}
	puts("Usage: xportctl COMMAND [OPTION]... [OPERAND]...\n\nCommands:");
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		printf("  %-11s%s\n", commands[i].name, commands[i].help);
	print_flags(EVERYWHERE);
	puts("\nExamples:");
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		printf("  xportctl %s\n", commands[i].example);
	puts("\nExit codes: 0 done, 1 failed, 2 bad command line, 3 no daemon or no access to it.\n"
	     "`xportctl COMMAND --help` lists a command's options, and xportctl(8) its output.");
}

static int read_time(const char *const *given, enum flag_id id, uint64_t *ns)
{
	const uint64_t day_ns = NS_PER_S * 24 * 3600;

	if (!given[id] || (parse_duration(given[id], ns) && *ns >= NS_PER_MS && *ns <= day_ns))
		return EXIT_OK;
	return fail(EXIT_USAGE, "--%s: \"%s\" is not a time from 1ms to 24h, such as 500ms or 5s",
		    flags[id].name, given[id]);
}

static int read_count(const char *const *given, enum flag_id id, uint64_t *count)
{
	char *end;

	if (!given[id])
		return EXIT_OK;
	*count = strtoull(given[id], &end, 10);
	if (*end || !*count || *count > INT_MAX)
		return fail(EXIT_USAGE, "--%s: \"%s\" is not a number from 1 to %d", flags[id].name,
			    given[id], INT_MAX);
	return EXIT_OK;
}

static int read_max_lag(const char *const *given, int *ms)
{
	const char *text = given[MAX_LAG] ?: "";
	uint64_t ns = NS_PER_S;

	if (!strcmp(text, "forever") || !strcmp(text, "0")) {
		*ms = *text == '0' ? 0 : -1;
		return EXIT_OK;
	}

	int code = read_time(given, MAX_LAG, &ns);
	*ms = (int)(ns / NS_PER_MS);
	return code;
}

static int read_feed_flags(struct invocation *invocation, const char *const *given)
{
	invocation->oldest = given[OLDEST];
	invocation->follow = given[FOLLOW];
	if (given[LOG] && !parse_size(given[LOG], &invocation->log_bytes))
		return fail(EXIT_USAGE, "--log: \"%s\" is not a size, such as 16MiB", given[LOG]);
	return read_max_lag(given, &invocation->max_lag_ms)
		       ?: read_count(given, WAIT, &invocation->subscribers)
		       ?: read_count(given, COUNT, &invocation->count);
}

static int read_flags(struct invocation *invocation, const char *const *given)
{
	*invocation = (struct invocation){
		.json = given[JSON],
		.prometheus = given[PROMETHEUS],
		.watch = given[WATCH] || given[INTERVAL],
		.listen = given[LISTEN],
		.quiet = given[QUIET],
		.interval_ns = NS_PER_S,
		.duration_ns = NS_PER_S,
		.timeout_ns = 10 * NS_PER_S,
	};
	if (given[SOCKET])
		setenv("XPORT_SOCKET", given[SOCKET], 1);
	if (given[SIZE] && (!parse_size(given[SIZE], &invocation->size) || !invocation->size ||
			    invocation->size > XPORT_MESSAGE_MAX))
		return fail(EXIT_USAGE, "--size: \"%s\" is not a size from 1 to 1GiB, such as 4KiB",
			    given[SIZE]);
	return read_time(given, INTERVAL, &invocation->interval_ns)
		       ?: read_time(given, DURATION, &invocation->duration_ns)
		       ?: read_time(given, TIMEOUT, &invocation->timeout_ns)
		       ?: read_feed_flags(invocation, given);
}

/* Fills @given with each flag's value, "" for one that has none, and moves operands to the end. */
static bool collect_flags(int argc, char **argv, const char **given)
{
	struct option options[FLAG_COUNT + 1] = { 0 };

	for (int id = 0; id < FLAG_COUNT; id++)
		options[id] = (struct option){ flags[id].name, flags[id].value != NULL, NULL, id };
	for (int id; (id = getopt_long(argc, argv, "h", options, NULL)) >= 0;) {
		if (id == '?')
			return false;
		given[id == 'h' ? HELP : id] = optarg ?: "";
	}
	return true;
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; name && i < COUNT_OF(commands); i++)
		if (!strcmp(name, commands[i].name))
			return &commands[i];
	return NULL;
}

static int run(const struct command *command, const char *const *given, char **operands, int count)
{
	struct invocation invocation;

	for (int id = 0; id < FLAG_COUNT; id++)
		if (given[id] && !((command->flags | EVERYWHERE) & TAKES(id)))
			return fail(EXIT_USAGE, "%s has no option --%s", command->name,
				    flags[id].name);
	if (count < command->operands_min)
		return fail(EXIT_USAGE, "%s needs %s", command->name, command->operands);
	if (count > command->operands_max)
		return fail(EXIT_USAGE, "%s does not expect \"%s\"", command->name,
			    operands[command->operands_max]);

	int code = read_flags(&invocation, given);
	for (int i = 0; i < count; i++)
		invocation.operands[i] = operands[i];
	return code ?: command->run(&invocation);
}

static int dispatch(int argc, char **argv)
{
	const char *given[FLAG_COUNT] = { 0 };
	bool understood = collect_flags(argc, argv, given);
	const char *name = understood ? argv[optind] : NULL;
	const struct command *command = find_command(name);
	int code = EXIT_OK;

	if (!understood)
		code = EXIT_USAGE;
	else if (given[VERSION])
		puts("xportctl " XPORT_VERSION);
	else if (name && !strcmp(name, "help"))
		print_help(find_command(argv[optind + 1]));
	else if (name && !command)
		code = fail(EXIT_USAGE, "there is no command \"%s\"", name);
	else if (given[HELP])
		print_help(command);
	else if (!command)
		code = fail(EXIT_USAGE, "a command is needed, such as status");
	else
		code = run(command, given, argv + optind + 1, argc - optind - 1);
	if (code == EXIT_USAGE)
		advise("See `xportctl %s%s--help`.", command ? command->name : "",
		       command ? " " : "");
	return code;
}

/* Or a stream could be written into the control socket that took a closed descriptor's number.
 * Each is opened the wrong way round, so that using it still fails. */
static void fill_standard_descriptors(void)
{
	for (int fd = 0; fd <= 2; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) < 0)
			exit(EXIT_FAILED);
}

int main(int argc, char **argv)
{
	static char name[] = "xportctl";

	argv[0] = name;
	fill_standard_descriptors();
	setlocale(LC_CTYPE, "C.UTF-8");

	int code = dispatch(argc, argv);
	if ((fflush(stdout) || ferror(stdout)) && !code)
		return fail(EXIT_FAILED, "standard output: %s", strerror(errno));
	return code;
}
