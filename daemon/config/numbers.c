/* Settings that are numbers, with or without a unit. */
#include "daemon/config/setting.h"
#include "daemon/config/text.h"

#include <errno.h>
#include <inttypes.h>
#include <strings.h>

enum { SPELLINGS_MAX = 5, FRACTION_DIGITS_MAX = 6 };

/* A table of units runs from the largest to a zeroed one. The first spelling prints. */
struct unit {
	uint64_t scale;
	const char *spellings[SPELLINGS_MAX];
};

static const struct unit size_units[] = {
	{ GIB(1024), { "TiB", "TB", "T" } }, { GIB(1), { "GiB", "GB", "G" } },
	{ MIB(1), { "MiB", "MB", "M" } },    { KIB(1), { "KiB", "KB", "K" } },
	{ 1, { "B", "bytes", "" } },	     { 0 },
};

static const struct unit time_units[] = {
	{ SEC(3600), { "h", "hour", "hours" } },
	{ SEC(60), { "min", "m", "minute", "minutes" } },
	{ SEC(1), { "s", "sec", "second", "seconds" } },
	{ MSEC(1), { "ms", "msec" } },
	{ USEC(1), { "us", "usec", "\u00b5s", "\u03bcs" } },
	{ 1, { "ns", "nsec" } },
	{ 0 },
};

static const char out_of_range[] = "is out of range";

static const char *store_in_range(const struct setting *setting, uint64_t value, void *field)
{
	*(uint64_t *)field = value;
	return value < setting->min || value > setting->max ? out_of_range : NULL;
}

static const char *parse_whole(const struct setting *setting, const char *text, int base,
			       void *field)
{
	char *end;

	errno = 0;
	uint64_t value = strtoull(text, &end, base);
	if (end == text || *end)
		return base == 8 ? "is not an octal number" : "is not a whole number";
	return errno || *text == '-' ? out_of_range : store_in_range(setting, value, field);
}

static uint64_t scale_of(const struct unit *units, const char *spelling)
{
	for (const struct unit *unit = units; unit->scale; unit++)
		for (const char *const *known = unit->spellings; *known; known++)
			if (!strcasecmp(spelling, *known))
				return unit->scale;
	return 0;
}

static const char *parse_scaled(const struct setting *setting, const struct unit *units, char *text,
				void *field)
{
	static const char digits[] = "0123456789";
	size_t whole_len = strspn(text, digits);
	char *fraction = text + whole_len + (text[whole_len] == '.');
	size_t fraction_len = strspn(fraction, digits);
	const char *unit = text_trim(fraction + fraction_len);
	uint64_t scale = scale_of(units, unit), part = 0, divisor = 1, value;

	if (!whole_len && !fraction_len)
		return *text == '-' ? out_of_range : "is not a number";
	if (!scale && strcmp(text, "0") != 0)
		return *unit ? "has an unknown unit" : "needs a unit";
	if (fraction_len > FRACTION_DIGITS_MAX || (fraction_len && scale == 1))
		return "has too fine a fraction";
	for (size_t i = 0; i < fraction_len; i++, divisor *= 10)
		part = 10 * part + (uint64_t)(fraction[i] - '0');
	if (__builtin_mul_overflow(strtoull(text, NULL, 10), scale, &value) ||
	    __builtin_add_overflow(value, part * scale / divisor, &value))
		return out_of_range;
	return store_in_range(setting, value, field);
}

static void print_scaled(const struct unit *unit, uint64_t value, FILE *out)
{
	while (value % unit->scale)
		unit++;
	fprintf(out, "%" PRIu64 "%s", value / unit->scale, value ? unit->spellings[0] : "");
}

static void describe_range(const struct setting *setting, FILE *out)
{
	setting->type->print(setting, &setting->min, out);
	fputs(" to ", out);
	setting->type->print(setting, &setting->max, out);
}

static const char *parse_count(const struct setting *setting, char *text, void *field)
{
	return parse_whole(setting, text, 10, field);
}

static void print_count(const struct setting *setting, const void *field, FILE *out)
{
	fprintf(out, "%" PRIu64, *(const uint64_t *)field);
}

static const char *parse_limit(const struct setting *setting, char *text, void *field)
{
	*(uint64_t *)field = UINT64_MAX;
	if (!strcasecmp(text, "unlimited") || !strcmp(text, "-1"))
		return NULL;
	return parse_count(setting, text, field);
}

static void print_limit(const struct setting *setting, const void *field, FILE *out)
{
	if (*(const uint64_t *)field == UINT64_MAX)
		fputs("unlimited", out);
	else
		print_count(setting, field, out);
}

static void describe_limit(const struct setting *setting, FILE *out)
{
	describe_range(setting, out);
	fputs(", or unlimited", out);
}

static const char *parse_mode(const struct setting *setting, char *text, void *field)
{
	return parse_whole(setting, text, 8, field);
}

static void print_mode(const struct setting *setting, const void *field, FILE *out)
{
	fprintf(out, "%04" PRIo64, *(const uint64_t *)field);
}

static const char *parse_size(const struct setting *setting, char *text, void *field)
{
	return parse_scaled(setting, size_units, text, field);
}

static void print_size(const struct setting *setting, const void *field, FILE *out)
{
	print_scaled(size_units, *(const uint64_t *)field, out);
}

static const char *parse_duration(const struct setting *setting, char *text, void *field)
{
	return parse_scaled(setting, time_units, text, field);
}

static void print_duration(const struct setting *setting, const void *field, FILE *out)
{
	print_scaled(time_units, *(const uint64_t *)field, out);
}

const struct setting_type type_count = { parse_count, print_count, .describe = describe_range };
const struct setting_type type_limit = { parse_limit, print_limit, .describe = describe_limit };
const struct setting_type type_mode = { parse_mode, print_mode, .describe = describe_range };
const struct setting_type type_size = { parse_size, print_size, .describe = describe_range };
const struct setting_type type_duration = { parse_duration, print_duration,
					    .describe = describe_range };
