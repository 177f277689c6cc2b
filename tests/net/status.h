/* What `xportctl status --json` says of a node. */
#pragma once

#include "tests/e2e/harness/harness.h"

/* The value at a JSON pointer, as text; "" if there is none. A step written KEY=VALUE picks the
 * first element of an array that has it: "/peers/address=10.77.0.2/state". */
const char *status_text(const struct node *node, const char *pointer);
uint64_t status_number(const struct node *node, const char *pointer);
bool status_is(const struct node *node, const char *pointer, const char *wanted);
