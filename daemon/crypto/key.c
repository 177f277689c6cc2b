#include "daemon/crypto/key.h"
#include "daemon/base/util.h"
#include "daemon/config/text.h"
#include "daemon/crypto/key_access.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum { KEY_FILE_MAX = 64 * 1024 };

int key_from_secret(struct cluster_key *key, const struct secret *secret)
{
	static const uint8_t label[] = "xport key fingerprint";
	uint8_t digest[EVP_MAX_MD_SIZE];

	if (!HMAC(EVP_sha256(), secret->bytes, SECRET_LEN, label, sizeof(label) - 1, digest, NULL))
		return -ENOMEM;
	key->secret = *secret;
	for (size_t i = 0; i < KEY_FINGERPRINT_LEN / 2; i++)
		snprintf(key->fingerprint + 2 * i, 3, "%02x", digest[i]);
	return 0;
}

struct key_text key_format(const struct cluster_key *key)
{
	struct key_text out;

	EVP_EncodeBlock((uint8_t *)out.text, key->secret.bytes, SECRET_LEN);
	return out;
}

__attribute__((format(printf, 3, 4))) static int refuse(struct key_error *error, int code,
							const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);
	return -code;
}

/* The decoder is lax about padding, so a key is what encodes back to the same text. */
static bool decode_key(struct cluster_key *key, const char *text)
{
	uint8_t decoded[KEY_TEXT_LEN / 4 * 3];

	if (strlen(text) != KEY_TEXT_LEN ||
	    EVP_DecodeBlock(decoded, (const uint8_t *)text, KEY_TEXT_LEN) < 0)
		return false;
	memcpy(key->secret.bytes, decoded, SECRET_LEN);
	explicit_bzero(decoded, sizeof(decoded));
	return !strcmp(key_format(key).text, text);
}

static const char *why_no_key(const char *line)
{
	for (const char *at = line; *at; at++)
		if (!isascii(*at))
			return "it has a character that is not ASCII";
	if (strpbrk(line, " \t"))
		return "it has more than one word";
	if (strlen(line) != KEY_TEXT_LEN)
		return strlen(line) < KEY_TEXT_LEN ? "it is too short" : "it is too long";
	return "it is not the base64 of 32 bytes";
}

static int parse(struct keyring *ring, char *text, const char *path, struct key_error *error)
{
	ring->count = 0;
	text_drop_invisible(text);
	for (unsigned number = 1; text; number++) {
		char *line = strsep(&text, "\n");

		if (strchr(text_trim(line), '\r'))
			return refuse(error, EINVAL, "%s:%u: lines must end with LF or CRLF", path,
				      number);
		line[strcspn(line, "#")] = '\0';
		line = text_unquote(line);
		if (!*line)
			continue;
		if (ring->count == KEYS_MAX)
			return refuse(error, EINVAL, "%s:%u: more than %d keys", path, number,
				      KEYS_MAX);
		struct cluster_key *key = &ring->keys[ring->count++];
		if (!decode_key(key, line))
			return refuse(error, EINVAL,
				      "%s:%u: not a key: %s; expected %d characters of base64, as "
				      "`xportctl keygen` writes",
				      path, number, why_no_key(line), KEY_TEXT_LEN);
		if (key_from_secret(key, &key->secret) < 0)
			return refuse(error, ENOMEM, "%s: %s", path, strerror(ENOMEM));
	}
	return ring->count ? 0 : refuse(error, EINVAL, "%s: holds no key", path);
}

bool key_file_is_null(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3);
}

static int refuse_unopened(const char *path, struct key_error *error)
{
	int cause = errno;
	struct stat status;

	if (cause == ENOENT && !lstat(path, &status) && access(path, F_OK) < 0)
		return refuse(error, ENOLINK, "%s: a symbolic link that leads nowhere", path);
	return refuse(error, cause, "%s: %s", path, strerror(cause));
}

/* @text has room for KEY_FILE_MAX bytes and one more, and is all zero. */
static int read_private_file(char *text, const char *source, const char *path,
			     struct key_error *error)
{
	struct key_exposure exposure;
	struct stat status;

	if (key_file_is_null(path))
		return refuse(error, ENOENT, "%s: holds no key", path);

	AUTO_CLOSE int fd = open(source, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || fstat(fd, &status) < 0)
		return refuse_unopened(path, error);
	if (!S_ISREG(status.st_mode))
		return refuse(error, EINVAL, "%s: not a regular file", path);
	if (key_file_is_exposed(fd, &exposure))
		return refuse(error, EPERM,
			      "%s: others can read or change it (mode %04o: %s); run chmod 600 on "
			      "it, or mount it with mode 0400 (defaultMode in Kubernetes)",
			      path, status.st_mode & ALLPERMS, exposure.who);

	ssize_t len = read(fd, text, KEY_FILE_MAX + 1);
	if (len < 0)
		return refuse(error, errno, "%s: %s", path, strerror(errno));
	if (len > KEY_FILE_MAX)
		return refuse(error, EINVAL, "%s: too large for a key file", path);
	if (strlen(text) != (size_t)len)
		return refuse(error, EINVAL,
			      "%s: not ASCII or UTF-8 text; if it is UTF-16, save it as UTF-8",
			      path);
	return 0;
}

int keyring_load(struct keyring *ring, const char *source, const char *path,
		 struct key_error *error)
{
	char text[KEY_FILE_MAX + 1] = "";
	int result = read_private_file(text, source, path, error);

	if (!result)
		result = parse(ring, text, path, error);
	explicit_bzero(text, sizeof(text));
	if (result < 0)
		explicit_bzero(ring, sizeof(*ring));
	return result;
}
