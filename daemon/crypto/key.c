#include "daemon/crypto/key.h"
#include "daemon/util.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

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
static bool decode_key(struct cluster_key *key, struct slice text)
{
	uint8_t decoded[KEY_TEXT_LEN / 4 * 3];

	if (text.len != KEY_TEXT_LEN || EVP_DecodeBlock(decoded, text.bytes, KEY_TEXT_LEN) < 0)
		return false;
	memcpy(key->secret.bytes, decoded, SECRET_LEN);
	explicit_bzero(decoded, sizeof(decoded));
	return !memcmp(key_format(key).text, text.bytes, KEY_TEXT_LEN);
}

/* What is left of a line without its byte order mark, comment and outer spaces. */
static struct slice strip(const char *line)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf", spaces[] = " \t\r";

	if (!strncmp(line, byte_order_mark, strlen(byte_order_mark)))
		line += strlen(byte_order_mark);
	line += strspn(line, spaces);
	size_t len = strcspn(line, "#");
	while (len && strchr(spaces, line[len - 1]))
		len--;
	return (struct slice){ line, len };
}

static int parse(struct keyring *ring, char *text, const char *path, struct key_error *error)
{
	ring->count = 0;
	for (unsigned number = 1; text; number++) {
		struct slice line = strip(strsep(&text, "\n"));

		if (!line.len)
			continue;
		if (ring->count == KEYS_MAX)
			return refuse(error, EINVAL, "%s:%u: more than %d keys", path, number,
				      KEYS_MAX);
		struct cluster_key *key = &ring->keys[ring->count++];
		if (!decode_key(key, line))
			return refuse(error, EINVAL,
				      "%s:%u: not a key: expected %d characters of base64, as "
				      "`xportctl keygen` writes",
				      path, number, KEY_TEXT_LEN);
		if (key_from_secret(key, &key->secret) < 0)
			return refuse(error, ENOMEM, "%s: %s", path, strerror(ENOMEM));
	}
	return ring->count ? 0 : refuse(error, EINVAL, "%s: holds no key", path);
}

/* @text has room for KEY_FILE_MAX bytes and one more, and is all zero. */
static int read_private_file(char *text, const char *source, const char *path,
			     struct key_error *error)
{
	AUTO_CLOSE int fd = open(source, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return refuse(error, errno, "%s: %s", path, strerror(errno));
	if (!S_ISREG(status.st_mode))
		return refuse(error, EINVAL, "%s: not a regular file", path);
	if (status.st_mode & (S_IRWXG | S_IRWXO))
		return refuse(error, EPERM,
			      "%s: others can read or change it (mode %04o); run chmod 600 on it",
			      path, status.st_mode & ALLPERMS);

	ssize_t len = read(fd, text, KEY_FILE_MAX + 1);
	if (len < 0)
		return refuse(error, errno, "%s: %s", path, strerror(errno));
	if (len > KEY_FILE_MAX)
		return refuse(error, EINVAL, "%s: too large for a key file", path);
	if (strlen(text) != (size_t)len)
		return refuse(error, EINVAL, "%s: not ASCII or UTF-8 text", path);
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
