/* Settings that are lists: of addresses, of devices and of reserved ports. */
#include "daemon/config/setting.h"
#include "daemon/config/text.h"

#include <pwd.h>
#include <strings.h>

enum { IP_BITS = 128, V4_BITS = 32 };

static const char too_many[] = "has more than 64 items";
_Static_assert(CONFIG_LIST_MAX == 64, "too_many quotes the limit");

static const char *separator_before(size_t index)
{
	return index ? ", " : "";
}

static bool parse_address(struct ip *ip, char *text)
{
	char *bracket = *text == '[' ? strchr(text, ']') : NULL;

	if (!bracket || bracket[1])
		return ip_parse(ip, text);
	*bracket = '\0';
	return ip_parse(ip, text + 1);
}

static const char *parse_ips(const struct setting *setting, char *text, void *field)
{
	struct ip_list *list = field;

	text = text_unbracket(text);
	if (!strcasecmp(text, "all"))
		return NULL;
	for (char *item; (item = text_next_item(&text, LIST_SEPARATORS)); list->count++) {
		if (list->count == CONFIG_LIST_MAX)
			return too_many;
		if (!parse_address(&list->items[list->count], item))
			return "holds something other than an IP address";
		for (size_t i = 0; i < list->count; i++)
			if (ip_equal(&list->items[i], &list->items[list->count]))
				return "repeats an address";
	}
	return list->count ? NULL : "is empty";
}

static void print_ips(const struct setting *setting, const void *field, FILE *out)
{
	const struct ip_list *list = field;

	if (!list->count)
		fputs("all", out);
	for (size_t i = 0; i < list->count; i++)
		fprintf(out, "%s%s", separator_before(i), ip_format(&list->items[i]).text);
}

static unsigned implied_prefix_bits(const struct ip *ip)
{
	return ip_is_v4(ip) ? IP_BITS - V4_BITS : 0;
}

static const char *parse_device(struct device_match *match, char *text)
{
	char *length = text;
	struct ip ip;
	id_t bits;

	strsep(&length, "/");
	if (!ip_parse(&ip, text)) {
		if (length || !text[strspn(text, "0123456789.")])
			return "holds a bad subnet";
		if (strpbrk(text, "#;'"))
			return "holds a bad name";
		return setting_copy_name(match->name, sizeof(match->name), text);
	}
	match->subnet = ip;
	match->prefix_bits = IP_BITS;
	if (!length)
		return NULL;
	if (!setting_parse_id(length, &bits) || bits > IP_BITS - implied_prefix_bits(&ip))
		return "holds a bad prefix length";
	match->prefix_bits = implied_prefix_bits(&ip) + bits;
	return NULL;
}

static const char *parse_devices(const struct setting *setting, char *text, void *field)
{
	struct device_list *list = field;
	const char *problem = NULL;

	text = text_unbracket(text);
	for (char *item; !problem && (item = text_next_item(&text, LIST_SEPARATORS));) {
		if (list->count == CONFIG_LIST_MAX)
			return too_many;
		problem = parse_device(&list->items[list->count++], item);
	}
	return problem;
}

static void print_devices(const struct setting *setting, const void *field, FILE *out)
{
	const struct device_list *list = field;

	for (size_t i = 0; i < list->count; i++) {
		const struct device_match *match = &list->items[i];

		fprintf(out, "%s%s", separator_before(i), match->name);
		if (!*match->name)
			fprintf(out, "%s/%u", ip_format(&match->subnet).text,
				match->prefix_bits - implied_prefix_bits(&match->subnet));
	}
}

static bool parse_port(char *text, uint16_t *port)
{
	id_t number;

	if (!setting_parse_id(text_trim(text), &number) || !number || number > UINT16_MAX)
		return false;
	*port = (uint16_t)number;
	return true;
}

static const char *parse_reservation(struct reservation *range, char *text)
{
	char *last = strsep(&text, ":"), *first = strsep(&last, "-");

	if (!parse_port(first, &range->first_port) ||
	    !parse_port(last ? last : first, &range->last_port) ||
	    range->first_port > range->last_port)
		return "holds a bad range of ports";
	if (!text)
		return "holds a range without a user";

	const char *user = text_trim(text);
	const struct passwd *entry = getpwnam(user);
	if (entry)
		range->uid = entry->pw_uid;
	else if (!setting_parse_id(user, &range->uid))
		return "names someone who is not a user of this system";
	return setting_copy_name(range->user, sizeof(range->user), user);
}

static const struct reservation *find_overlap(const struct reservation_list *list, uint16_t first,
					      uint16_t last)
{
	for (size_t i = 0; i < list->count; i++)
		if (first <= list->items[i].last_port && list->items[i].first_port <= last)
			return &list->items[i];
	return NULL;
}

static const char *parse_reservations(const struct setting *setting, char *text, void *field)
{
	struct reservation_list *list = field;

	text = text_unbracket(text);
	for (char *item; (item = text_next_item(&text, ",")); list->count++) {
		if (list->count == CONFIG_LIST_MAX)
			return too_many;

		struct reservation *range = &list->items[list->count];
		const char *problem = parse_reservation(range, item);
		if (problem)
			return problem;
		if (find_overlap(list, range->first_port, range->last_port))
			return "holds ranges that overlap";
	}
	return NULL;
}

static void print_reservations(const struct setting *setting, const void *field, FILE *out)
{
	const struct reservation_list *list = field;

	for (size_t i = 0; i < list->count; i++) {
		const struct reservation *range = &list->items[i];

		fprintf(out, "%s%u", separator_before(i), range->first_port);
		if (range->last_port != range->first_port)
			fprintf(out, "-%u", range->last_port);
		fprintf(out, ":%s", range->user);
	}
}

bool config_allows_port(const struct config *config, uid_t uid, uint16_t port)
{
	const struct reservation *range = find_overlap(&config->control.reserved_ports, port, port);

	return uid == 0 || (range ? range->uid == uid : port >= FIRST_PUBLIC_PORT);
}

const struct setting_type type_ips = { parse_ips, print_ips,
				       .allowed = "all, or a list such as 10.0.0.1, fd00::1" };
const struct setting_type type_devices = { parse_devices, print_devices,
					   .allowed = "a list such as eth0, mlx5_*, 10.0.0.0/24" };
const struct setting_type type_reservations = { parse_reservations, print_reservations,
						.allowed =
							"a list such as 7000-7099:alice, 80:www" };
