/* The command line, and what works with no daemon. */
#include "proto/report.pb-c.h"
#include "tests/ctl/expect.h"

static const struct {
	const char *arguments, *pattern;
} mistakes[] = {
	{ "", "a command is needed" },
	{ "stat", "no command \"stat\"" },
	{ "status --colour", "--colour" },
	{ "status --watch", "status has no option --watch" },
	{ "status now", "does not expect \"now\"" },
	{ "stats --json --prometheus", "--prometheus goes with neither" },
	{ "stats --interval 0", "--interval: \"0\" is not a time" },
	{ "send", "send needs ADDRESS" },
	{ "send node2 /dev/null", "\"node2\" is not an address" },
	{ "send local:0 /dev/null", "\"local:0\" is not an address" },
	{ "recv 65536", "\"65536\" is not a port" },
	{ "recv htp", "\"htp\" is not a port" },
	{ "bench --size 2GiB", "--size: \"2GiB\" is not a size" },
	{ "bench --size", "--size" },
	{ "\"$(printf 'a\\033[2J')\"", "no command \"a\\\\x1b\\[2J\"" },
};

static const char *const needing_a_daemon[] = {
	"status", "stats", "ping 127.0.0.2", "recv 7000", "send local:7000 /dev/null", "bench",
};

START_TEST(a_bad_command_line_is_named_and_exits_with_2)
{
	char *output = output_of(2, text("xportctl %s", mistakes[_i].arguments));

	expect_match(output, text("^xportctl: .*%s", mistakes[_i].pattern));
	expect_match(output, "^See `xportctl .*--help`");
}
END_TEST

START_TEST(with_no_daemon_it_says_how_to_start_one)
{
	char *output = output_of(3, text("xportctl --socket absent %s", needing_a_daemon[_i]));

	expect_match(output, "xportd is not running: nothing listens on absent");
	expect_match(output, "systemctl start xportd");
}
END_TEST

START_TEST(help_and_version_go_to_standard_output)
{
	expect_match(shell("xportctl --version"), "^xportctl " XPORT_VERSION "$");
	expect_match(shell("xportctl --help"), "^  xportctl send node2:7000 ");
	expect_match(shell("xportctl bench -h"), "^  --size SIZE ");
	expect_match(shell("xportctl help stats"), "^  --prometheus ");
	expect_output(1, "xportctl --help >/dev/full", "standard output: No space left");
}
END_TEST

START_TEST(keygen_makes_a_private_key_that_the_daemon_takes)
{
	shell("umask 0; xportctl keygen one; umask 777; xportctl keygen two");
	expect_match(shell("echo $(stat -c %%a one two)"), "^600 600$");
	expect(shell_status("cmp -s one two"), 1);
	shell("xportctl keygen - >>one; xportd -c /dev/null -o net.key_file=$PWD/one --check");
	expect_match(shell("sort -u one | wc -l"), "^2$");
}
END_TEST

START_TEST(keygen_overwrites_nothing)
{
	shell("echo precious >key; ln -s elsewhere link");
	expect_output(1, "xportctl keygen key", "key exists");
	expect_output(1, "xportctl keygen link", "link exists");
	expect_output(1, "xportctl keygen no/key", "no/key: No such file");
	expect_match(shell("cat key"), "^precious$");
	expect(access("elsewhere", F_OK), -1);
}
END_TEST

static char *completions(const char *line)
{
	return shell("bash -c '. /usr/share/bash-completion/bash_completion; . \"$0\"; "
		     "COMP_LINE=$1 COMP_POINT=${#1}; read -ra COMP_WORDS <<<\"$1\"; "
		     "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _xportctl xportctl; "
		     "echo \"${COMPREPLY[*]}\"' '%s/ctl/xportctl.bash' '%s' 2>completion.log",
		     SOURCE_ROOT, line);
}

START_TEST(completion_offers_commands_options_and_files)
{
	shell("touch payload");
	expect_match(completions("xportctl st"), "^status stats$");
	expect_match(completions("xportctl --socket s k"), "^keygen$");
	expect_match(completions("xportctl stats --p"), "^--prometheus$");
	expect_match(completions("xportctl status --p"), "^$");
	expect_match(completions("xportctl send --timeout 5 node2:7000 pay"), "^payload$");
}
END_TEST

/* NOLINTNEXTLINE(misc-no-recursion): as deep as report.proto nests */
static void expect_fields_in(const char *manual, const ProtobufCMessageDescriptor *message)
{
	for (unsigned i = 0; i < message->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->fields[i];
		const ProtobufCEnumDescriptor *choices = field->descriptor;

		if (field->descriptor == &report__counter__descriptor)
			continue;
		require(matches(manual, text("Li (.* )?%s( |$)", field->name)), "no %s",
			field->name);
		if (field->type == PROTOBUF_C_TYPE_MESSAGE)
			expect_fields_in(manual, field->descriptor);
		for (unsigned j = 0; field->type == PROTOBUF_C_TYPE_ENUM && j < choices->n_values;
		     j++)
			require(strcasestr(manual, text(" %s", choices->values[j].name)), "no %s",
				choices->values[j].name);
	}
}

START_TEST(the_manual_has_every_option_and_field)
{
	char *manual = shell("cat '%s/man/xportctl.8'", SOURCE_ROOT);
	char *options = shell("for command in status stats ping recv send bench keygen; do "
			      "xportctl $command --help; done | awk '/^  --/ { print $1 }'");

	for (char *option; (option = strsep(&options, "\n")) && *option;)
		require(matches(manual, text("^\\.It Fl .*%s", option + 1)), "no %s", option);
	expect_fields_in(manual, &report__report__descriptor);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(a_bad_command_line_is_named_and_exits_with_2, COUNT_OF(mistakes));
	harness_add_loop(with_no_daemon_it_says_how_to_start_one, COUNT_OF(needing_a_daemon));
	harness_add(help_and_version_go_to_standard_output);
	harness_add(keygen_makes_a_private_key_that_the_daemon_takes);
	harness_add(keygen_overwrites_nothing);
	harness_add(completion_offers_commands_options_and_files);
	harness_add(the_manual_has_every_option_and_field);
	return harness_run(argc, argv);
}
