/* The usnic test provider is worth only what it catches: each misuse must abort, with its cause. */
#include "tests/drivers/usnic/card.h"
#include "tests/e2e/harness/harness.h"

#include <arpa/inet.h>
#include <poll.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

enum { DEPTH = 4, PREFIX_LEN = 64, MESSAGE_MAX = 1536, SLOT_LEN = 2048, SLOTS = 2 * DEPTH };

/* How far a user has come, in the order of the calls. */
enum stage { HINTED, FOUND, OPENED, BOUND, READY };

struct user {
	struct fi_info *hints, *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *vector;
	struct fid_cq *queue;
	struct fid_ep *ep;
	struct fid_mr *registration;
	struct sockaddr_in name;
	fi_addr_t peer;
	uint8_t slots[SLOTS][SLOT_LEN];
};

static struct card *card;
static struct user user;

static void hint(void)
{
	user.hints = fi_allocinfo();
	user.hints->fabric_attr->prov_name = strdup("usnic");
	user.hints->caps = FI_MSG;
	user.hints->mode = FI_MSG_PREFIX;
	user.hints->ep_attr->type = FI_EP_DGRAM;
	user.hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED;
	user.hints->tx_attr->size = user.hints->rx_attr->size = DEPTH;
	user.hints->tx_attr->iov_limit = user.hints->rx_attr->iov_limit = 1;
}

static void find(void)
{
	expect(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, user.hints, &user.info), 0);
}

static void open_queue(size_t size, enum fi_cq_format format, enum fi_wait_obj wait)
{
	struct fi_cq_attr attr = { .size = size, .format = format, .wait_obj = wait };

	expect(fi_cq_open(user.domain, &attr, &user.queue, NULL), 0);
}

static void open_all(void)
{
	expect(fi_fabric(user.info->fabric_attr, &user.fabric, NULL), 0);
	expect(fi_domain(user.fabric, user.info, &user.domain, NULL), 0);
	expect(fi_av_open(user.domain, &(struct fi_av_attr){ 0 }, &user.vector, NULL), 0);
	expect(fi_endpoint(user.domain, user.info, &user.ep, NULL), 0);
	expect(fi_mr_reg(user.domain, user.slots, sizeof(user.slots), FI_SEND | FI_RECV, 0, 0, 0,
			 &user.registration, NULL),
	       0);
	open_queue(SLOTS, FI_CQ_FORMAT_MSG, FI_WAIT_FD);
}

static void bind_all(void)
{
	expect(fi_ep_bind(user.ep, &user.vector->fid, 0), 0);
	expect(fi_ep_bind(user.ep, &user.queue->fid, FI_SEND | FI_RECV), 0);
}

static void read_name(void)
{
	expect(fi_getname(&user.ep->fid, &user.name, &(size_t){ sizeof(user.name) }), 0);
}

/* The peer is a socket of this test. */
static int peer_socket = -1;

static void insert_peer(void)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = inet_addr("127.0.0.3") };

	peer_socket = socket(AF_INET, SOCK_DGRAM, 0);
	expect(bind(peer_socket, (struct sockaddr *)&address, sizeof(address)), 0);
	expect(getsockname(peer_socket, (struct sockaddr *)&address,
			   &(socklen_t){ sizeof(address) }),
	       0);
	require(fi_av_insert(user.vector, &address, 1, &user.peer, 0, NULL) >= 0, "not inserted");
}

static void get_ready(void)
{
	expect(fi_enable(user.ep), 0);
	read_name();
	insert_peer();
}

static void go_to(enum stage stage)
{
	static void (*const steps[])(void) = { hint, find, open_all, bind_all, get_ready };

	for (unsigned i = 0; i <= stage; i++)
		steps[i]();
}

static void send_from(void *buffer, size_t len)
{
	expect(fi_send(user.ep, buffer, len, NULL, user.peer, buffer), 0);
}

static void receive_into(void *buffer, size_t len)
{
	expect(fi_recv(user.ep, buffer, len, NULL, FI_ADDR_UNSPEC, buffer), 0);
}

static void send_slots(int count)
{
	for (int i = 0; i < count; i++)
		send_from(user.slots[i], MESSAGE_MAX);
}

static void receive_slots(int count)
{
	for (int i = 0; i < count; i++)
		receive_into(user.slots[i], SLOT_LEN);
}

static void use_events(void)
{
	expect(fi_av_open(user.domain, &(struct fi_av_attr){ .flags = FI_EVENT }, &user.vector,
			  NULL),
	       0);
}

static void bind_events(size_t size)
{
	struct fi_eq_attr attr = { .size = size, .wait_obj = FI_WAIT_FD };
	struct fid_eq *events;

	expect(fi_eq_open(user.fabric, &attr, &events, NULL), 0);
	expect(fi_av_bind(user.vector, &events->fid, 0), 0);
}

static void silence_peer(void)
{
	card->silent_host = inet_addr("127.0.0.3");
}

static uint8_t unregistered[SLOT_LEN];
static struct fi_cq_msg_entry done;

/* X(name, the stage that it starts from, words of the complaint, the misuse) */
/* clang-format off */
#define MISUSES(X)                                                                                 \
	X(local_comm, HINTED, "hint: caps", user.hints->caps |= FI_LOCAL_COMM; find())             \
	X(reliable, HINTED, "hint: endpoint type", user.hints->ep_attr->type = FI_EP_RDM; find())  \
	X(ipv6, HINTED, "hint: addr_format", user.hints->addr_format = FI_SOCKADDR_IN6; find())    \
	X(ordered, HINTED, "hint: msg_order", user.hints->tx_attr->msg_order = FI_ORDER_SAS;       \
	  find())                                                                                  \
	X(jumbo, HINTED, "hint: max_msg_size",                                                     \
	  user.hints->ep_attr->max_msg_size = MESSAGE_MAX + 1; find())                             \
	X(inject, HINTED, "hint: inject_size", user.hints->tx_attr->inject_size = 951; find())     \
	X(thread_safe, HINTED, "hint: threading",                                                  \
	  user.hints->domain_attr->threading = FI_THREAD_SAFE; find())                             \
	X(auto_progress, HINTED, "hint: data_progress",                                            \
	  user.hints->domain_attr->data_progress = FI_PROGRESS_AUTO; find())                       \
	X(managed, HINTED, "hint: resource_mgmt",                                                  \
	  user.hints->domain_attr->resource_mgmt = FI_RM_ENABLED; find())                          \
	X(table_hint, HINTED, "hint: av_type", user.hints->domain_attr->av_type = FI_AV_TABLE;     \
	  find())                                                                                  \
	X(local_domain, HINTED, "hint: domain caps",                                               \
	  user.hints->domain_attr->caps = FI_LOCAL_COMM; find())                                   \
	X(no_mr, HINTED, "hint: mr_mode", user.hints->domain_attr->mr_mode = 0; find())            \
	X(deep, HINTED, "hint: queue size", user.hints->rx_attr->size = 4096; find())              \
	X(wide, HINTED, "hint: iov_limit", user.hints->tx_attr->iov_limit = 9; find())             \
	X(by_subnet, FOUND, "another device", user.info = user.info->next; open_all())             \
	X(many_descriptors, FOUND, "more descriptors", user.info->tx_attr->size = 4096;            \
	  open_all())                                                                              \
	X(table, OPENED, "plain map",                                                              \
	  fi_av_open(user.domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &user.vector, NULL))\
	X(tagged, OPENED, "completion format", open_queue(1, FI_CQ_FORMAT_TAGGED, FI_WAIT_NONE))   \
	X(long_queue, OPENED, "too long", open_queue(65536, FI_CQ_FORMAT_MSG, FI_WAIT_NONE))       \
	X(mr_flags, OPENED, "no flags", fi_mr_reg(user.domain, unregistered, SLOT_LEN, FI_SEND, 0, \
						  0, FI_RMA_EVENT, &user.registration, NULL))      \
	X(early_fd, OPENED, "no descriptor before",                                                \
	  fi_control(&user.queue->fid, FI_GETWAIT, &(int){ 0 }))                                   \
	X(early_read, OPENED, "read before", fi_cq_read(user.queue, &done, 1))                     \
	X(early_enable, OPENED, "fi_enable before", fi_enable(user.ep))                            \
	X(no_fd, OPENED, "fi_trywait", open_queue(1, FI_CQ_FORMAT_MSG, FI_WAIT_NONE);              \
	  fi_trywait(user.fabric, (struct fid *[]){ &user.queue->fid }, 1))                        \
	X(short_queue, OPENED, "completion queue overrun",                                         \
	  open_queue(DEPTH - 1, FI_CQ_FORMAT_MSG, FI_WAIT_NONE); bind_all(); get_ready();          \
	  send_slots(DEPTH))                                                                       \
	X(spinning, OPENED, "spins", silence_peer(); insert_peer())                                \
	X(no_events, OPENED, "no event queue", use_events(); insert_peer())                        \
	X(racing, OPENED, "during an insertion", use_events(); bind_events(0); silence_peer();     \
	  insert_peer(); insert_peer())                                                            \
	X(lost_event, OPENED, "event queue overrun", use_events(); bind_events(1); silence_peer(); \
	  insert_peer(); sleep_ms(PATIENCE_MS))                                                    \
	X(early_name, BOUND, "no host or port", read_name();                                       \
	  fi_av_insert(user.vector, &user.name, 1, &user.peer, 0, NULL))                           \
	X(early_post, BOUND, "post before", receive_slots(1))                                      \
	X(send_overrun, READY, "send queue overrun", send_slots(DEPTH + 1))                        \
	X(receive_overrun, READY, "receive queue overrun", receive_slots(DEPTH + 1))               \
	X(stray_send, READY, "unregistered", send_from(unregistered, MESSAGE_MAX))                 \
	X(stray_receive, READY, "unregistered", receive_into(unregistered, SLOT_LEN))              \
	X(past_the_end, READY, "unregistered", receive_into(user.slots[SLOTS - 1], SLOT_LEN + 1))  \
	X(send_no_prefix, READY, "leaves out the prefix", send_from(user.slots, PREFIX_LEN - 1))   \
	X(receive_no_prefix, READY, "leaves out the prefix",                                       \
	  receive_into(user.slots, PREFIX_LEN - 1))                                                \
	X(prefix_in_packet, READY, "overlaps", send_slots(1);                                      \
	  send_from(user.slots[0] + MESSAGE_MAX - PREFIX_LEN, MESSAGE_MAX))                        \
	X(sent_twice, READY, "overlaps", send_slots(1); send_slots(1))                             \
	X(oversize, READY, "longer than", send_from(user.slots, MESSAGE_MAX + 1))                  \
	X(reused, READY, "changed before", send_slots(1); user.slots[0][PREFIX_LEN]++;             \
	  fi_cq_read(user.queue, &done, 1))                                                        \
	X(as_index, READY, "not in the vector", user.peer = 0; send_slots(1))                      \
	X(removed, READY, "not in the vector",                                                     \
	  fi_av_remove(user.vector, &(fi_addr_t){ user.peer }, 1, 0); send_slots(1))               \
	X(early_dereg, READY, "deregistered", receive_slots(1); fi_close(&user.registration->fid)) \
	X(busy_queue, READY, "queue closed", fi_close(&user.queue->fid))                           \
	X(busy_vector, READY, "vector closed", fi_close(&user.vector->fid))                        \
	X(busy_domain, READY, "domain closed", fi_close(&user.domain->fid))                        \
	X(busy_fabric, READY, "fabric closed", fi_close(&user.fabric->fid))

#define MISUSE_FUNCTION(name, stage, words, ...) static void name(void) { __VA_ARGS__; }
#define MISUSE_ROW(name, stage, words, ...) { #name, stage, words, name },
/* clang-format on */

MISUSES(MISUSE_FUNCTION)

static const struct misuse {
	const char *name;
	enum stage stage;
	const char *words;
	void (*commit)(void);
} misuses[] = { MISUSES(MISUSE_ROW) };

static void insert_card(void)
{
	card = card_new("card", "127.0.0.1");
	card_add_device(card, "127.0.0.2");
	card_insert("card");
}

static void commit_misuse(void *argument)
{
	const struct misuse *misuse = argument;

	go_to(misuse->stage);
	expect(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }), 0);
	signal(SIGABRT, SIG_DFL);
	require(freopen("complaint", "w", stderr) && !setvbuf(stderr, NULL, _IONBF, 0), "%m");
	misuse->commit();
}

START_TEST(misuse_aborts)
{
	struct misuse misuse = misuses[_i];

	insert_card();

	int status = child_status(child_start(commit_misuse, &misuse));
	const char *complaint = shell("cat complaint");
	require(status == 128 + SIGABRT && strstr(complaint, misuse.words),
		"%s: status %d, complaint \"%s\"", misuse.name, status, complaint);
}
END_TEST

START_TEST(frames_leave_without_their_prefix)
{
	uint8_t frame[SLOT_LEN];

	insert_card();
	go_to(READY);
	pattern_fill(user.slots[0] + PREFIX_LEN, MESSAGE_MAX - PREFIX_LEN, 1);
	send_slots(DEPTH);
	expect(recv(peer_socket, frame, sizeof(frame), 0), MESSAGE_MAX - PREFIX_LEN);
	ck_assert(pattern_matches(frame, MESSAGE_MAX - PREFIX_LEN, 1));
	expect(fi_cq_read(user.queue, &done, 1), 1);
	expect(done.len, MESSAGE_MAX);
	send_slots(1);
}
END_TEST

static void send_to_user(size_t len)
{
	expect(sendto(peer_socket, unregistered, len, 0, (struct sockaddr *)&user.name,
		      sizeof(user.name)),
	       len);
}

START_TEST(buffers_wait_for_the_doorbell)
{
	struct iovec room = { user.slots[0], SLOT_LEN };
	struct fi_cq_err_entry error = { 0 };

	insert_card();
	go_to(READY);
	expect(fi_recvmsg(user.ep, &(struct fi_msg){ .msg_iov = &room, .iov_count = 1 }, FI_MORE),
	       0);
	send_to_user(10);
	send_to_user(11);
	expect(fi_cq_read(user.queue, &done, 1), -FI_EAGAIN);
	receive_into(user.slots[1], PREFIX_LEN + 10);
	eventually(fi_cq_read(user.queue, &done, 1) == 1);
	expect(done.len, PREFIX_LEN + 10);
	eventually(fi_cq_read(user.queue, &done, 1) == -FI_EAVAIL);
	expect(fi_cq_readerr(user.queue, &error, 0), 1);
	expect(error.err, FI_ETRUNC);
}
END_TEST

START_TEST(only_trywait_arms_the_interrupt)
{
	struct pollfd wait = { .events = POLLIN };

	insert_card();
	go_to(READY);
	receive_slots(DEPTH);
	expect(fi_control(&user.queue->fid, FI_GETWAIT, &wait.fd), 0);
	for (int round = 0; round < 2; round++) {
		send_to_user(1);
		expect(poll(&wait, 1, 10), 0);
		eventually(fi_cq_read(user.queue, &done, 1) == 1);
		expect(fi_trywait(user.fabric, (struct fid *[]){ &user.queue->fid }, 1), 0);
		send_to_user(1);
		expect(poll(&wait, 1, PATIENCE_MS), 1);
		expect(fi_cq_read(user.queue, &done, 1), 1);
	}
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(misuse_aborts, COUNT_OF(misuses));
	harness_add(frames_leave_without_their_prefix);
	harness_add(buffers_wait_for_the_doorbell);
	harness_add(only_trywait_arms_the_interrupt);
	return harness_run(argc, argv);
}
