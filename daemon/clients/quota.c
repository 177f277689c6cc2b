#include "daemon/clients/quota.h"

struct user *user_hold(struct user **users, uid_t uid)
{
	struct user *user;

	HASH_FIND(hh, *users, &uid, sizeof(uid), user);
	if (!user) {
		user = calloc(1, sizeof(*user));
		if (!user)
			return NULL;
		user->uid = uid;
		HASH_ADD(hh, *users, uid, sizeof(uid), user);
		if (!user->hh.tbl) {
			free(user);
			return NULL;
		}
	}
	user->references++;
	return user;
}

void user_drop(struct user **users, struct user *user)
{
	if (--user->references)
		return;
	HASH_DEL(*users, user);
	free(user);
}
