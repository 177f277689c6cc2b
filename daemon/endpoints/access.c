#include "daemon/endpoints/access.h"

#include <errno.h>
#include <stdlib.h>

int credentials_read(struct credentials *credentials, int socket, const struct ucred *peer)
{
	socklen_t len = 0;

	*credentials = (struct credentials){ peer->uid, 1, { peer->gid } };
	/* The kernel gives all supplementary groups or none, so ask how many there are. */
	if (!getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &len) || errno != ERANGE)
		return 0;

	gid_t *groups = malloc(len);
	if (!groups || getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &len)) {
		free(groups);
		return -ENOMEM;
	}
	for (size_t i = 0; i < len / sizeof(*groups); i++)
		if (groups[i] != peer->gid && credentials->group_count < CREDENTIALS_GROUPS_MAX)
			credentials->groups[credentials->group_count++] = groups[i];
	free(groups);
	return 0;
}

int access_list_read(struct access_list *list, const Control__Attach *request)
{
	if (request->n_allowed_users + request->n_allowed_groups > ACCESS_LIST_MAX)
		return -EINVAL;
	*list = (struct access_list){ 0 };
	for (size_t i = 0; i < request->n_allowed_users; i++)
		access_list_add(list, request->allowed_users[i], false);
	for (size_t i = 0; i < request->n_allowed_groups; i++)
		access_list_add(list, request->allowed_groups[i], true);
	return 0;
}

static bool contains(const uint32_t *ids, uint32_t count, uint32_t id)
{
	while (count--)
		if (ids[count] == id)
			return true;
	return false;
}

static bool access_list_admits(const struct access_list *list, const struct credentials *sender)
{
	for (uint32_t i = list->user_count; i < list->count; i++)
		if (contains(sender->groups, sender->group_count, list->ids[i]))
			return true;
	return !list->count || contains(list->ids, list->user_count, sender->uid);
}

bool access_admits(const struct endpoint_record *holder, const struct credentials *sender,
		   uint32_t to_user)
{
	return access_list_admits(&holder->allowed, sender) &&
	       (!to_user || to_user == user_tag(holder->uid));
}
