/* Output for machines. Strings pass through printable(), so the result is always valid UTF-8. */
#pragma once

#include <json-c/json.h>
#include <protobuf-c/protobuf-c.h>

/* Every field under its own name. An enum becomes its name in lower case, and "" becomes null. */
json_object *json_from_message(const ProtobufCMessage *message);
json_object *json_from_text(const char *text);
void json_add_number(json_object *object, const char *name, uint64_t value);
/* Prints @object as one line, or indented on a terminal, and frees it. */
void json_finish(json_object *object);
