#include "tests/net/status.h"

#include <json-c/json.h>
#include <string.h>

static json_object *find_element(json_object *array, const char *key, const char *wanted)
{
	for (size_t i = 0; i < json_object_array_length(array); i++) {
		json_object *element = json_object_array_get_idx(array, i);
		const char *value = json_object_get_string(json_object_object_get(element, key));

		if (value && !strcmp(value, wanted))
			return element;
	}
	return NULL;
}

static json_object *take_step(json_object *from, char *step)
{
	if (!json_object_is_type(from, json_type_array))
		return json_object_object_get(from, step);

	const char *key = strsep(&step, "=");
	return step ? find_element(from, key, step)
		    : json_object_array_get_idx(from, strtoul(key, NULL, 10));
}

const char *status_text(const struct node *node, const char *pointer)
{
	json_object *status = json_tokener_parse(node_shell(node, "xportctl status --json"));
	json_object *at = status;
	char *steps = text("%s", pointer + 1);

	require(status, "the status of %s is not JSON", node->name);
	while (at && steps)
		at = take_step(at, strsep(&steps, "/"));

	const char *value = text("%s", at ? json_object_get_string(at) : "");
	json_object_put(status);
	return value;
}

uint64_t status_number(const struct node *node, const char *pointer)
{
	return strtoull(status_text(node, pointer), NULL, 10);
}

bool status_is(const struct node *node, const char *pointer, const char *wanted)
{
	return !strcmp(status_text(node, pointer), wanted);
}
