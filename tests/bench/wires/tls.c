/* TLS 1.3 with AES-256-GCM, the cipher of xport, over one TCP connection, by OpenSSL: a write for
 * each message, reads ahead, and no framing. */
#include "tests/bench/wire.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>

enum { READ_AHEAD = 256 * 1024 };

static SSL *tls;

static void send_all(int to, const void *buf, size_t len)
{
	MUST(SSL_write_ex(tls, buf, len, &len));
}

static size_t receive_all(void *buf, size_t len)
{
	for (size_t done = 0, part; done < len; done += part)
		MUST(SSL_read_ex(tls, (char *)buf + done, len - done, &part));
	return len;
}

static void use_self_signed_certificate(SSL_CTX *context)
{
	EVP_PKEY *key = EVP_EC_gen("P-256");
	X509 *certificate = X509_new();

	MUST(key && certificate && X509_set_pubkey(certificate, key));
	MUST(X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
	     X509_gmtime_adj(X509_getm_notAfter(certificate), 3600));
	MUST(X509_sign(certificate, key, EVP_sha256()));
	MUST(SSL_CTX_use_cert_and_key(context, certificate, key, NULL, 1));
}

static int connect_pair(const struct party *party)
{
	struct sockaddr_in address = { AF_INET, htons(party->port),
				       .sin_addr = { inet_addr(party_host(party, 0)) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	MUST(fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
	MUST(party->rank || (!bind(fd, &address, sizeof(address)) && !listen(fd, 1)));
	party_meet();
	if (party->rank)
		MUST(!connect(fd, &address, sizeof(address)));
	else
		fd = accept(fd, NULL, NULL);
	MUST(fd >= 0 && !setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
	MUST(!setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "cubic", strlen("cubic")));
	return fd;
}

struct wire wire_open(const struct party *party)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());

	MUST(party->ranks == 2 && context);
	MUST(SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
	     SSL_CTX_set_ciphersuites(context, "TLS_AES_256_GCM_SHA384"));
	SSL_CTX_set_read_ahead(context, 1);
	SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD);
	if (!party->rank)
		use_self_signed_certificate(context);
	tls = SSL_new(context);
	MUST(tls && SSL_set_fd(tls, connect_pair(party)));
	MUST((party->rank ? SSL_connect(tls) : SSL_accept(tls)) == 1);
	return (struct wire){ .send = send_all, .receive = receive_all };
}
