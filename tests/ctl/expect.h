/* Checks of what a line of sh prints. Standard error counts as output. */
#pragma once

#include "tests/e2e/harness/harness.h"

#include <regex.h>
#include <string.h>

/* Returns what @command printed, which must exit with @code. */
static inline char *output_of(int code, const char *command)
{
	int status = shell_status("{ %s; } >output 2>&1", command);
	char *output = shell("cat output");

	require(status == code, "`%s` exited with %d, not %d:\n%s", command, status, code, output);
	return output;
}

/* @pattern is an extended regular expression, within one line. */
static inline bool matches(const char *output, const char *pattern)
{
	regex_t regex;

	expect(regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB), 0);
	bool found = !regexec(&regex, output, 0, NULL, 0);
	regfree(&regex);
	return found;
}

static inline void expect_match(const char *output, const char *pattern)
{
	require(matches(output, pattern), "no /%s/ in:\n%s", pattern, output);
}

static inline void expect_output(int code, const char *command, const char *pattern)
{
	expect_match(output_of(code, command), pattern);
}

/* Whether jq's @filter is true of what @command prints. */
static inline bool json_holds(const char *command, const char *filter)
{
	return !shell_status("%s >json.log && jq -e '%s' json.log >/dev/null", command, filter);
}

static inline void expect_json(const char *command, const char *filter)
{
	require(json_holds(command, filter), "`%s` is not %s", command, filter);
}

static inline bool status_holds(const char *filter)
{
	return json_holds("xportctl status --json", filter);
}

/* A line of sh that runs @command on a terminal. */
static inline char *on_terminal(const char *command)
{
	return text("TERM=xterm script -qec '%s' /dev/null </dev/null", command);
}

/* Starts a node and makes it the one that commands reach. */
static inline struct node *enter_new_node(void)
{
	struct node *node = node_start(node_new());

	node_enter(node);
	return node;
}
