/* The settings table. One row drives a setting's parsing, range, default, printing and reload, and
 * the test that holds etc/xportd.conf and xportd.conf(5) to it. */
#pragma once

#include "daemon/base/util.h"
#include "daemon/config/config.h"

struct setting;

struct setting_type {
	/* @field is zeroed, and @text is trimmed and may be changed. Returns NULL, or what is
	 * wrong, in words that follow the quoted value. */
	const char *(*parse)(const struct setting *setting, char *text, void *field);
	void (*print)(const struct setting *setting, const void *field, FILE *out);
	/* One of these two says what is allowed. */
	void (*describe)(const struct setting *setting, FILE *out);
	const char *allowed;
};

struct setting {
	const char *name; /* SECTION.KEY */
	const struct setting_type *type;
	size_t offset, size;
	const char *fallback; /* spelled as it prints */
	uint64_t min, max;
	const char *const *words; /* ends with NULL */
	bool live;		  /* a reload applies it */
};

#define FIELD(member)                                                                              \
	.offset = offsetof(struct config, member), .size = sizeof(((struct config *)0)->member)
#define WORDS(...) .words = ((const char *const[]){ __VA_ARGS__, NULL })

/* Each fills a uint64_t, between min and max. */
extern const struct setting_type type_count, type_size, type_duration, type_mode;
/* A count, or UINT64_MAX for "unlimited", also written -1. */
extern const struct setting_type type_limit;
extern const struct setting_type type_bool;
/* An unsigned or an enum: the index of one of the words. */
extern const struct setting_type type_choice;
/* An unsigned with bit N for word N, or 0 for "auto". */
extern const struct setting_type type_set;
/* An array of char. */
extern const struct setting_type type_path;
/* The structs of lists.h. */
extern const struct setting_type type_ips, type_devices, type_reservations, type_group;

/* Two settings that cannot have these values together. */
struct conflict {
	const char *first, *second;
	const char *problem; /* the words between the two, such as "must not exceed" */
};

struct setting_table {
	const struct setting *rows; /* a section's rows are adjacent */
	size_t count;
	/* Returns the first conflict, or a zeroed one. */
	struct conflict (*check)(const struct config *config);
};

extern const struct setting_table core_settings, dapl_settings;
extern const struct setting_table *const setting_tables[]; /* ends with NULL */

enum { SETTINGS_MAX = 128 };

/* The rows of all tables in order, and then NULL. */
const struct setting *setting_at(size_t index);

/* For the types. */
const char *setting_copy_name(char *name, size_t size, const char *text);
bool setting_parse_id(const char *text, id_t *id);
