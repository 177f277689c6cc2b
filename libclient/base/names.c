#include "libclient/base/names.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <grp.h>
#include <netdb.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>

enum { NAME_LEN_MAX = 255, ENTRY_BYTES_MIN = 4096, ENTRY_BYTES_MAX = 64 << 20 };

/* Returns a positive errno. @buffer is for the database's entry. */
static int look_up_in(enum name_kind kind, const char *name, char *buffer, size_t size,
		      uint32_t *number)
{
	struct passwd user, *found_user = NULL;
	struct group group, *found_group = NULL;
	struct servent service, *found_service = NULL;
	int error;

	if (kind == NAME_USER)
		error = getpwnam_r(name, &user, buffer, size, &found_user);
	else if (kind == NAME_GROUP)
		error = getgrnam_r(name, &group, buffer, size, &found_group);
	else
		error = getservbyname_r(name, NULL, &service, buffer, size, &found_service);

	if (found_user)
		*number = user.pw_uid;
	else if (found_group)
		*number = group.gr_gid;
	else if (found_service)
		*number = ntohs((uint16_t)service.s_port);
	else
		return error == ERANGE ? ERANGE : ESRCH;
	return 0;
}

/* A group's entry lists all its members, so it has no bound that could be known beforehand. */
static int look_up(enum name_kind kind, const char *name, uint32_t *number)
{
	int error = ERANGE;

	for (size_t size = ENTRY_BYTES_MIN; error == ERANGE && size <= ENTRY_BYTES_MAX; size *= 4) {
		char *buffer = malloc(size);

		error = buffer ? look_up_in(kind, name, buffer, size, number) : ENOMEM;
		free(buffer);
	}
	return error == ERANGE ? -ENOMEM : -error;
}

int name_resolve(enum name_kind kind, const char *text, size_t len, uint32_t *number)
{
	char name[NAME_LEN_MAX + 1];

	if (!len || len > NAME_LEN_MAX)
		return -EINVAL;
	snprintf(name, sizeof(name), "%.*s", (int)len, text);
	if (strspn(name, "0123456789") != len) {
		int r = look_up(kind, name, number);

		/* A port such as "70o0" or "-1" is a slip in a number. */
		return r == -ESRCH && kind == NAME_PORT && !isalpha((unsigned char)*name) ? -EINVAL
											  : r;
	}

	unsigned long long value = strtoull(name, NULL, 10);
	if (kind == NAME_PORT ? !value || value > UINT16_MAX : value >= UINT32_MAX)
		return -EINVAL;
	*number = (uint32_t)value;
	return 0;
}

/* Only commas divide the list, as a directory's names may have spaces in them. */
int access_list_parse(struct access_list *list, const char *text)
{
	*list = (struct access_list){ 0 };
	while (*(text += strspn(text, ", \t\r\n"))) {
		bool is_group = *text == '@';
		size_t len = strcspn(text += is_group, ",");
		uint32_t id;

		while (len && isspace((unsigned char)text[len - 1]))
			len--;

		int r = name_resolve(is_group ? NAME_GROUP : NAME_USER, text, len, &id);
		if (r < 0 || list->count == ACCESS_LIST_MAX)
			return r < 0 ? r : -E2BIG;
		access_list_add(list, id, is_group);
		text += len;
	}
	/* An empty list could mean anyone or nobody. */
	return list->count ? 0 : -EINVAL;
}
