/* How adapters are chosen, and how connections begin and end. */
#include "daemon/drivers/dapl/dispatcher.h"
#include "tests/drivers/dapl/rig.h"

#include <dlfcn.h>

/* The linker sends the driver's calls through these. */
DAT_RETURN __real_dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT length, DAT_CNO_HANDLE cno,
				 DAT_EVD_FLAGS flags, DAT_EVD_HANDLE *evd);
DAT_RETURN __real_dat_ep_disconnect(DAT_EP_HANDLE endpoint, DAT_CLOSE_FLAGS flags);
DAT_RETURN __real_dat_ep_free(DAT_EP_HANDLE endpoint);

static DAT_COUNT forced_length, last_changes_length;
static atomic_uint endpoints_freed;

DAT_RETURN __wrap_dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT length, DAT_CNO_HANDLE cno,
				 DAT_EVD_FLAGS flags, DAT_EVD_HANDLE *evd)
{
	if (flags == DAT_EVD_CONNECTION_FLAG)
		last_changes_length = length;
	if (flags == DAT_EVD_DTO_FLAG && forced_length)
		length = forced_length;
	return __real_dat_evd_create(ia, length, cno, flags, evd);
}

DAT_RETURN __wrap_dat_ep_disconnect(DAT_EP_HANDLE endpoint, DAT_CLOSE_FLAGS flags)
{
	require(gettid() != getpid(), "the loop's thread would wait for a disconnect");
	return __real_dat_ep_disconnect(endpoint, flags);
}

DAT_RETURN __wrap_dat_ep_free(DAT_EP_HANDLE endpoint)
{
	require(gettid() != getpid(), "the loop's thread would wait for an endpoint to be freed");
	endpoints_freed++;
	return __real_dat_ep_free(endpoint);
}

static const struct {
	const char *settings, *rails, *said;
} surveys[] = {
	{ "", "cma1 cma2 ", "cma3: an earlier adapter has the same address" },
	{ "max_modules=1", "cma1 ", "cma2: dapl.max_modules" },
	{ "if_exclude=cma[12],scm*", "cma3 ", "cma1: it is in dapl.if_exclude" },
	{ "if_include=10.78.0.2/32", "cma2 ", "cma1: it is not in dapl.if_include" },
	{ "if_include=cma2,cma3,typo", "cma2 cma3 ", "the DAT registry has no adapter typo" },
	{ "if_include=gone", "", "gone: it cannot be opened" },
	{ "if_exclude=scm*,cma*", "", "1 of the 9 entries" },
	{ "if_include=cma1 buffer_alignment=100", "cma1 ", "DAT advises a multiple of 256" },
};

START_TEST(the_registry_is_filtered_and_each_refusal_explained)
{
	for (size_t i = 0; i < COUNT_OF(surveys); i++) {
		struct side *side = side_survey(surveys[i].settings);
		const char *rails = "";

		for (unsigned rail = 0; rail < side->rail_count; rail++)
			rails = text("%s%s ", rails, side->rails[rail]->name);
		ck_assert_str_eq(rails, surveys[i].rails);
		require(strstr(side->said, surveys[i].said), "it said: %s", side->said);
		side_close(side);
	}
}
END_TEST

START_TEST(dispatchers_grow_with_the_peers_and_go_with_them)
{
	struct side *peers[5];

	a = side_open("cma1", "dto_evd_qlen=300 conn_evd_qlen=333");
	for (size_t i = 0; i < COUNT_OF(peers); i++) {
		peers[i] = side_open(text("cma%zu", i + 2), "");
		sides_meet(a, peers[i]);
		stream(a, peers[i], CHANNEL_PRIORITY, 100, 1);
		stream(peers[i], a, CHANNEL_DATA, 1000, 10);
		if (!i)
			expect(counters_of(a)->dapl_dispatcher_entries, 300);
		ck_assert_uint_ge(counters_of(a)->dapl_dispatcher_entries,
				  2 * (i + 1) * dispatcher_share(&a->config.dapl));
	}
	expect(LIST_FIRST(&adapter_of(a->rails[0])->dispatchers)->capacity, 2 * 4);

	for (size_t i = 0; i < COUNT_OF(peers); i++)
		side_forget(a, peers[i]);
	run_until(!counters_of(a)->dapl_connections);
	expect(counters_of(a)->dapl_dispatcher_entries, 0);
	side_meet(a, peers[0]);
	try_send(a, peers[0], CHANNEL_PRIORITY, 100, 1);
	expect(last_changes_length, 333);
	sides_close_all();
}
END_TEST

START_TEST(an_overflow_is_seen_and_survived)
{
	open_pair("num_sends=64", "num_recvs=64");
	forced_length = 30;
	try_send(a, b, CHANNEL_DATA, 1000, 1);
	forced_length = 0;
	stream(a, b, CHANNEL_DATA, 1000, 1);

	/* Its completions pile up while it is not polled. */
	while (try_send(a, b, CHANNEL_DATA, 1000, 1))
		;
	a->stopped = true;
	run_until(b->received == a->sent[b->index][CHANNEL_DATA]);
	a->stopped = false;
	run_until(counters_of(a)->dapl_overflows && !counters_of(a)->dapl_connections);
	expect(counters_of(a)->dapl_overflows, 1);
	reach(a, b, CHANNEL_DATA);
	stream(a, b, CHANNEL_DATA, 1000, 200);
	sides_close_all();
}
END_TEST

START_TEST(crossed_requests_leave_one_connection)
{
	open_pair("", "");
	for (uint64_t round = 1; round <= 6; round++) {
		expect(try_send(a, b, CHANNEL_PRIORITY, 100, 1), 0);
		expect(try_send(b, a, CHANNEL_PRIORITY, 100, 1), 0);
		/* Each end in turn is the first to learn of the other's request. */
		struct side *first = round % 2 ? a : b, *second = round % 2 ? b : a;
		uint64_t crossed = counters_of(first)->dapl_crossed_connects;
		second->stopped = true;
		run_until(counters_of(first)->dapl_crossed_connects > crossed);
		second->stopped = false;

		run_until(counters_of(a)->dapl_connects == round &&
			  counters_of(b)->dapl_connects == round);
		stream(a, b, CHANNEL_PRIORITY, 100, 3);
		stream(b, a, CHANNEL_PRIORITY, 100, 3);
		expect(connection_to(a, b, CHANNEL_PRIORITY)->dialled,
		       adapter_of(a->rails[0])->id < adapter_of(b->rails[0])->id);
		run_until(counters_of(a)->dapl_connections + counters_of(b)->dapl_connections == 2);
		side_forget(a, b);
		side_forget(b, a);
		sides_meet(a, b);
	}
	sides_close_all();
}
END_TEST

START_TEST(a_request_times_out_and_a_later_one_succeeds)
{
	open_pair("timeout=1s", "");
	b->stopped = true;
	expect(try_send(a, b, CHANNEL_PRIORITY, 100, 1), 0);
	run_until(counters_of(a)->dapl_connect_timeouts && !counters_of(a)->dapl_connections);

	b->stopped = false;
	reach(a, b, CHANNEL_PRIORITY);
	stream(b, a, CHANNEL_PRIORITY, 100, 20);
	sides_close_all();
}
END_TEST

START_TEST(a_broken_connection_is_made_again)
{
	const char *provider = _i ? "scm" : "cma";

	a = side_open(text("%s1", provider), "rdma_pipeline_send_length=0");
	b = side_open(text("%s2", provider), "rdma_pipeline_send_length=0");
	sides_meet(a, b);
	for (uint64_t round = 1; round <= 4; round++) {
		struct side *from = round % 2 ? a : b, *to = round % 2 ? b : a;
		uint64_t lost = counters_of(from)->dapl_disconnects;

		reach(from, to, CHANNEL_DATA);
		stream(from, to, CHANNEL_DATA, PACKET, 40);
		while (try_send(from, to, CHANNEL_DATA, PACKET, UINT_MAX))
			;
		side_forget(to, from);
		side_meet(to, from);
		run_until(counters_of(from)->dapl_disconnects > lost);
	}
	run_until(!counters_of(a)->dapl_connections && !counters_of(b)->dapl_connections);
	sides_close_all();
}
END_TEST

START_TEST(a_peer_that_is_gone_is_retried_ever_more_slowly)
{
	open_pair("", "");
	stream(a, b, CHANNEL_PRIORITY, 100, 1);
	struct side gone = *b;
	side_close(b);
	/* As its exit would. */
	dat_psp_free(adapter_of(gone.rails[0])->listener);

	run_until(counters_of(a)->dapl_disconnects);
	uint64_t since = now_ms();
	run_until(try_send(a, &gone, CHANNEL_PRIORITY, 100, 1) &&
		  counters_of(a)->dapl_connect_failures >= 9);
	ck_assert_uint_ge(now_ms() - since, 2 + 4 + 8 + 16 + 32 + 64 + 128 + 256);
	ck_assert_uint_gt(counters_of(a)->dapl_dropped, 0);
	sides_close_all();
}
END_TEST

START_TEST(a_stranger_gets_no_connection)
{
	a = side_open("cma1", "");
	b = side_open("cma2", "");
	side_meet(a, b);
	if (_i) {
		/* Known to b, but it holds the id of an earlier daemon there. */
		side_meet(b, a);
		adapter_of(b->rails[0])->id++;
	}
	try_send(a, b, CHANNEL_PRIORITY, 100, 1);
	run_until(counters_of(a)->dapl_connect_failures);
	expect(counters_of(b)->dapl_refused_requests, 1);
	expect(counters_of(b)->dapl_connections, 0);
	sides_close_all();
}
END_TEST

START_TEST(an_adapter_that_cannot_listen_says_so)
{
	struct adapter *adapter;

	a = side_open("cma1", "");
	expect(adapter_open(&adapter, &a->host, "scm1"), DAT_SUCCESS);
	/* This is the library's own copy, which now names an address that the host lacks. */
	((struct sockaddr_in *)adapter->limits.ia_address_ptr)->sin_addr.s_addr ^= htonl(0x80);
	ck_assert_pstr_eq(adapter_start(adapter), "it cannot listen at its address");
	adapter_close(adapter);
	sides_close_all();
}
END_TEST

/* The library's thread uses the endpoint until it has reported the end. */
START_TEST(an_endpoint_is_kept_until_its_end_is_reported)
{
	open_pair("", "");
	stream(a, b, CHANNEL_PRIORITY, 100, 1);

	struct adapter *adapter = adapter_of(a->rails[0]);
	struct dispatcher *dispatcher = LIST_FIRST(&adapter->dispatchers);
	const struct connection *connection = connection_to(a, b, CHANNEL_PRIORITY);
	DAT_EVD_HANDLE changes = dispatcher->changes;

	b->stopped = true;
	dispatcher->changes = adapter->requests; /* which stays empty */
	side_forget(a, b);
	run_until(endpoints_freed || connection->lingered > 10);
	expect(endpoints_freed, 0);
	dispatcher->changes = changes;
	doorbell_ring(&adapter->doorbell);
	run_until(!adapter->counters.dapl_connections);
	expect(endpoints_freed, 1);
	sides_close_all();
}
END_TEST

/* The provider's thread may still be on its way out. */
START_TEST(a_provider_stays_loaded_after_its_last_adapter)
{
	a = side_open("cma1", "");
	sides_close_all();
	ck_assert_ptr_nonnull(dlopen("libdaplofa.so.2", RTLD_LAZY | RTLD_NOLOAD));
}
END_TEST

/* As each search for devices does. */
START_TEST(an_adapter_that_is_closed_and_opened_again_leaks_nothing)
{
	size_t descriptors = 0;

	for (int i = 0; i < 3; i++) {
		open_pair("", "");
		stream(a, b, CHANNEL_DATA, PACKET, 20);
		stream(b, a, CHANNEL_PRIORITY, 100, 20);
		sides_close_all();
		side_close(side_survey("if_include=cma1,cma2 max_modules=1"));
		descriptors = descriptors ?: process_fd_count(getpid());
		expect(process_fd_count(getpid()), descriptors);
	}
}
END_TEST

void add_connection_tests(void)
{
	harness_add(dispatchers_grow_with_the_peers_and_go_with_them);
	harness_add(an_overflow_is_seen_and_survived);
	harness_add(crossed_requests_leave_one_connection);
	harness_add(a_request_times_out_and_a_later_one_succeeds);
	harness_add_loop(a_broken_connection_is_made_again, 2);
	harness_add(a_peer_that_is_gone_is_retried_ever_more_slowly);
	harness_add_loop(a_stranger_gets_no_connection, 2);
	harness_add(an_adapter_that_cannot_listen_says_so);
	harness_add(an_endpoint_is_kept_until_its_end_is_reported);
	harness_add(a_provider_stays_loaded_after_its_last_adapter);
	harness_add(an_adapter_that_is_closed_and_opened_again_leaks_nothing);
	harness_add(the_registry_is_filtered_and_each_refusal_explained);
}
