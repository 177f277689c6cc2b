#include "ctl/output/json.h"
#include "ctl/output/terminal.h"

#include <ctype.h>
#include <stdlib.h>

json_object *json_from_text(const char *text)
{
	if (!*text)
		return NULL;

	char *shown = printable(text);
	json_object *string = allocated(json_object_new_string(shown));
	free(shown);
	return string;
}

static json_object *from_enum(const ProtobufCEnumDescriptor *type, int number)
{
	const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
	char name[64] = "";

	for (size_t i = 0; value && value->name[i] && i + 1 < sizeof(name); i++)
		name[i] = (char)tolower(value->name[i]);
	return json_from_text(name);
}

/* NOLINTBEGIN(misc-no-recursion): as deep as report.proto nests */
static json_object *from_element(const ProtobufCFieldDescriptor *field, const void *values,
				 size_t i)
{
	switch (field->type) {
	case PROTOBUF_C_TYPE_UINT32:
		return allocated(json_object_new_uint64(((const uint32_t *)values)[i]));
	case PROTOBUF_C_TYPE_UINT64:
		return allocated(json_object_new_uint64(((const uint64_t *)values)[i]));
	case PROTOBUF_C_TYPE_BOOL:
		return allocated(json_object_new_boolean(((const protobuf_c_boolean *)values)[i]));
	case PROTOBUF_C_TYPE_ENUM:
		return from_enum(field->descriptor, ((const int *)values)[i]);
	case PROTOBUF_C_TYPE_STRING:
		return json_from_text(((char *const *)values)[i]);
	case PROTOBUF_C_TYPE_MESSAGE:
		return json_from_message(((ProtobufCMessage *const *)values)[i]);
	default:
		abort();
	}
}

static json_object *from_field(const ProtobufCMessage *message,
			       const ProtobufCFieldDescriptor *field)
{
	const void *member = (const char *)message + field->offset;
	const void *quantifier = (const char *)message + field->quantifier_offset;

	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return from_element(field, member, 0);

	json_object *array = allocated(json_object_new_array());
	for (size_t i = 0; i < *(const size_t *)quantifier; i++)
		json_object_array_add(array, from_element(field, *(void *const *)member, i));
	return array;
}

json_object *json_from_message(const ProtobufCMessage *message)
{
	if (!message)
		return NULL;

	json_object *object = allocated(json_object_new_object());
	for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];

		json_object_object_add(object, field->name, from_field(message, field));
	}
	return object;
}
/* NOLINTEND(misc-no-recursion) */

void json_add_number(json_object *object, const char *name, uint64_t value)
{
	json_object_object_add(object, name, allocated(json_object_new_uint64(value)));
}

void json_finish(json_object *object)
{
	int layout = is_terminal(stdout) ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : 0;
	const char *text =
		json_object_to_json_string_ext(object, layout | JSON_C_TO_STRING_NOSLASHESCAPE);

	puts(allocated((void *)text));
	json_object_put(object);
}
