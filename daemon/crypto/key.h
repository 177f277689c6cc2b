/* Cluster keys, and the text file that holds them.
 *
 * The file has one key to a line, as 32 bytes in base64. "#" starts a comment. Blank lines, spaces,
 * quotes, CRLF and invisible characters mean nothing. The first key is offered, and any is
 * accepted. */
#pragma once

#include "daemon/crypto/aead.h"

enum { KEYS_MAX = 16, KEY_TEXT_LEN = 44, KEY_FINGERPRINT_LEN = 16 };

struct cluster_key {
	struct secret secret;
	char fingerprint[KEY_FINGERPRINT_LEN + 1]; /* in hex; safe to show */
};

struct keyring {
	struct cluster_key keys[KEYS_MAX];
	size_t count;
};

struct key_text {
	char text[KEY_TEXT_LEN + 1];
};

/* "FILE: cause" or "FILE:LINE: cause". It never quotes the file. */
struct key_error {
	char text[512];
};

/* Returns 0 or a negative errno. */
int key_from_secret(struct cluster_key *key, const struct secret *secret);

/* The key's line in the file, without the newline. */
struct key_text key_format(const struct cluster_key *key);

/* Whether @path is /dev/null or a link to it, which says that the node is meant to have no key. */
bool key_file_is_null(const char *path);

/* Reads at least one key, or fails and fills @error: -ENOENT if there is no file or it is null,
 * -ENOLINK for a dangling link, -EPERM if it is open to others, -EINVAL for its contents, or what
 * open() said. It reads @source, which may be a copy, but names @path as the file to mend. */
int keyring_load(struct keyring *ring, const char *source, const char *path,
		 struct key_error *error);
