#include "ctl/output/units.h"
#include "ctl/output/terminal.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct unit {
	const char *name;
	double worth;
};

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

PRINTF_LIKE(1) static struct quantity quantity_of(const char *format, ...)
{
	struct quantity quantity;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(quantity.text, sizeof(quantity.text), format, arguments);
	va_end(arguments);
	return quantity;
}

/* Three digits, in the first of @units that leaves no more. The list ends with NULL. */
static struct quantity scaled(double value, double step, const char *const *units, const char *tail)
{
	for (; value >= 999.5 && units[1]; units++)
		value /= step;
	return quantity_of("%.3g %s%s", value, *units, tail);
}

struct quantity format_bytes(uint64_t bytes)
{
	static const char *const units[] = { "", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", NULL };

	return bytes < 1024 ? quantity_of("%u B", (unsigned)bytes)
			    : scaled((double)bytes, 1024, units, "B");
}

struct quantity format_rate(double per_second, const char *of)
{
	static const char *const units[] = { "", "k", "M", "G", "T", NULL };

	return scaled(per_second, 1000, units, quantity_of("%s/s", of).text);
}

struct quantity format_duration(uint64_t ns)
{
	static const char *const units[] = { "n", "u", "m", "", NULL };
	unsigned long long seconds = ns / NS_PER_S, minutes = seconds / 60, hours = minutes / 60;

	if (hours >= 24)
		return quantity_of("%llud %lluh", hours / 24, hours % 24);
	if (hours)
		return quantity_of("%lluh %llum", hours, minutes % 60);
	if (minutes)
		return quantity_of("%llum %llus", minutes, seconds % 60);
	return scaled((double)ns, 1000, units, "s");
}

struct quantity format_rtt(uint64_t ns)
{
	return ns ? format_duration(ns) : quantity_of("-");
}

struct quantity format_age(uint64_t ago_ns)
{
	if (ago_ns < NS_PER_S)
		return quantity_of("%s", ago_ns ? "now" : "never");
	return quantity_of("%s ago", format_duration(ago_ns - ago_ns % NS_PER_S).text);
}

struct quantity format_share(uint64_t part, uint64_t whole)
{
	return whole ? quantity_of("%.2f%%", 100.0 * (double)part / (double)whole)
		     : quantity_of("-");
}

static bool parse_quantity(const char *text, const struct unit *units, uint64_t *value)
{
	char *rest;
	double number = strtod(text, &rest);

	if (!isdigit((unsigned char)*text))
		return false;
	rest += strspn(rest, " ");
	while (units->name && strcasecmp(rest, units->name) != 0)
		units++;
	if (!units->name || number * units->worth >= (double)INT64_MAX)
		return false;
	*value = (uint64_t)(number * units->worth + 0.5);
	return true;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{ "", 1 },	   { "B", 1 },	       { "K", 1 << 10 },  { "KiB", 1 << 10 },
		{ "M", 1 << 20 },  { "MiB", 1 << 20 }, { "G", 1 << 30 },  { "GiB", 1 << 30 },
		{ "KB", 1 << 10 }, { "MB", 1 << 20 },  { "GB", 1 << 30 }, { NULL, 0 },
	};

	return parse_quantity(text, units, bytes);
}

bool parse_duration(const char *text, uint64_t *ns)
{
	static const struct unit units[] = {
		{ "", 1e9 },	 { "ms", 1e6 },	  { "s", 1e9 }, { "m", 60e9 },
		{ "min", 60e9 }, { "h", 3600e9 }, { NULL, 0 },
	};

	return parse_quantity(text, units, ns);
}
