/* Which owners, groups and ACLs leave a key file private. Each test has its own user database. */
#include "daemon/crypto/key.h"
#include "tests/e2e/harness/harness.h"

#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

enum { XPORT = 900, ALICE = 1000, KEYS = 901, USERS = 100, FS_GROUP = 2000, NAMELESS = 3000 };

static void use_own_users(void)
{
	shell("printf '%%s::/:/bin/sh\\n' root:x:0:0 xport:x:900:900 alice:x:1000:100 >passwd");
	shell("printf '%%s\\n' root:x:0: xport:x:900:alice keys:x:901:xport users:x:100: >group");
	expect(unshare(CLONE_NEWNS), 0);
	expect(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	expect(mount("passwd", "/etc/passwd", NULL, MS_BIND, NULL), 0);
	expect(mount("group", "/etc/group", NULL, MS_BIND, NULL), 0);
	expect(setgroups(1, &(gid_t){ FS_GROUP }), 0);
	/* Not every file system that the scratch folder may be on has ACLs. */
	expect(mkdir("secrets", 0755), 0);
	expect(mount("secrets", "secrets", "tmpfs", 0, "mode=755"), 0);
	shell("xportctl keygen secrets/key");
}

/* As setfacl does. The mode that is set afterwards gives the mask. */
static void add_reader(uint16_t tag, uint32_t id)
{
	const struct posix_acl_xattr_entry reader = { tag, ACL_READ, id },
					   group = { ACL_GROUP_OBJ, 0, ACL_UNDEFINED_ID };
	const struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[5];
	} acl = { { POSIX_ACL_XATTR_VERSION },
		  { { ACL_USER_OBJ, ACL_READ, ACL_UNDEFINED_ID },
		    tag == ACL_USER ? reader : group,
		    tag == ACL_USER ? group : reader,
		    { ACL_MASK, ACL_READ, ACL_UNDEFINED_ID },
		    { ACL_OTHER, 0, ACL_UNDEFINED_ID } } };

	expect(setxattr("secrets/key", "system.posix_acl_access", &acl, sizeof(acl), 0), 0);
}

static const struct {
	mode_t mode;
	gid_t group;
	uint16_t acl_tag;
	uint32_t acl_id;
	const char *open_to;
} files[] = {
	{ 0440, 0 },
	{ 0440, FS_GROUP },		  /* a Kubernetes secret */
	{ 0440, 0, ACL_USER, XPORT },	  /* a systemd credential */
	{ 0440, USERS, ACL_GROUP, KEYS }, /* the owning group's own entry grants nothing */
	{ 0400, 0, ACL_USER, ALICE },	  /* masked out */
	{ 0640, KEYS },
	{ 0711, USERS },
	{ 0640, XPORT, .open_to = "the group xport" },
	{ 0620, USERS, .open_to = "the group users" },
	{ 0440, NAMELESS, .open_to = "the group 3000" },
	{ 0440, 0, ACL_USER, ALICE, "the user 1000, by its ACL" },
	{ 0440, 0, ACL_GROUP, USERS, "the group users" },
};

static void make_file(int index)
{
	use_own_users();
	if (files[index].acl_tag)
		add_reader(files[index].acl_tag, files[index].acl_id);
	expect(chown("secrets/key", 0, files[index].group), 0);
	expect(chmod("secrets/key", files[index].mode), 0);
}

START_TEST(a_key_is_refused_only_if_others_can_get_at_it)
{
	struct keyring ring;
	struct key_error error;

	make_file(_i);
	expect(keyring_load(&ring, "secrets/key", "key", &error), files[_i].open_to ? -EPERM : 0);
	if (files[_i].open_to)
		require(strstr(error.text, files[_i].open_to), "it said: %s", error.text);
}
END_TEST

START_TEST(the_copy_for_the_service_is_judged_as_its_original)
{
	const char *xportd = "XPORT_SOCKET=none xportd -c /dev/null -o net.key_file=secrets/key "
			     "--key-copy run/key";

	make_file(_i);
	shell("install -d -m 700 -o xport -g xport run; %s --prepare 2>>prepare.log", xportd);
	expect(shell_status("%s --check 2>>check.log", xportd) != 0, files[_i].open_to != NULL);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add_loop(a_key_is_refused_only_if_others_can_get_at_it, COUNT_OF(files));
	harness_add_loop(the_copy_for_the_service_is_judged_as_its_original, COUNT_OF(files));
	return harness_run(argc, argv);
}
