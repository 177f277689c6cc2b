#include "daemon/crypto/key_access.h"

#include <endian.h>
#include <errno.h>
#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { ACL_ENTRIES_MAX = 256, NSS_BUFFER_BYTES = 16384 };

static const char service_user[] = "xport";

/* (uid_t)-1 if there is no such user. */
static uid_t uid_of(const char *name)
{
	char buffer[NSS_BUFFER_BYTES];
	struct passwd entry, *found;

	getpwnam_r(name, &entry, buffer, sizeof(buffer), &found);
	return found ? found->pw_uid : (uid_t)-1;
}

static bool user_is_trusted(uid_t uid, const struct stat *file)
{
	return uid != (uid_t)-1 &&
	       (uid == 0 || uid == file->st_uid || uid == geteuid() || uid == uid_of(service_user));
}

/* Directory services do not list the users whose primary group it is. So a group with no listed
 * member is private only if it is one user's own, named after that user. */
static bool members_are_trusted(const struct group *group, const struct stat *file)
{
	if (!group->gr_mem[0])
		return user_is_trusted(uid_of(group->gr_name), file);
	for (char **member = group->gr_mem; *member; member++)
		if (!user_is_trusted(uid_of(*member), file))
			return false;
	return true;
}

static bool group_exposes(gid_t gid, const struct stat *file, struct key_exposure *exposure)
{
	char buffer[NSS_BUFFER_BYTES];
	struct group entry, *found;
	int error = getgrgid_r(gid, &entry, buffer, sizeof(buffer), &found);

	if (found) {
		snprintf(exposure->who, sizeof(exposure->who), "the group %s", found->gr_name);
		return !members_are_trusted(found, file);
	}
	snprintf(exposure->who, sizeof(exposure->who), "the group %u", gid);
	/* A nameless group of ours is trusted: Kubernetes makes one up for fsGroup. */
	return error == ERANGE || !(gid == 0 || gid == getegid() || group_member(gid));
}

static bool entry_exposes(const struct posix_acl_xattr_entry *entry, const struct stat *file,
			  struct key_exposure *exposure)
{
	/* With an ACL, the mode's group bits are the mask over its entries. */
	unsigned granted = le16toh(entry->e_perm) & (file->st_mode & S_IRWXG) >> 3;
	id_t id = le32toh(entry->e_id);

	if (!(granted & (ACL_READ | ACL_WRITE)))
		return false;
	switch (le16toh(entry->e_tag)) {
	case ACL_USER:
		snprintf(exposure->who, sizeof(exposure->who), "the user %u, by its ACL", id);
		return !user_is_trusted(id, file);
	case ACL_GROUP:
		return group_exposes(id, file, exposure);
	case ACL_GROUP_OBJ:
		return group_exposes(file->st_gid, file, exposure);
	default:
		return false;
	}
}

bool key_file_is_exposed(int fd, struct key_exposure *exposure)
{
	struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[ACL_ENTRIES_MAX];
	} acl;
	struct stat file;

	*exposure = (struct key_exposure){ "any user" };
	if (fstat(fd, &file) < 0 || (file.st_mode & (S_IROTH | S_IWOTH)))
		return true;
	if (!(file.st_mode & (S_IRGRP | S_IWGRP)))
		return false;

	ssize_t len = fgetxattr(fd, "system.posix_acl_access", &acl, sizeof(acl));
	if (len < 0 && errno == ERANGE) {
		*exposure = (struct key_exposure){ "hundreds, by its ACL" };
		return true;
	}
	if (len < (ssize_t)sizeof(acl.header))
		return group_exposes(file.st_gid, &file, exposure);
	for (size_t i = 0; i < (len - sizeof(acl.header)) / sizeof(acl.entries[0]); i++)
		if (entry_exposes(&acl.entries[i], &file, exposure))
			return true;
	return false;
}
