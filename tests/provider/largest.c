/* A message longer than any that xport itself carries. */
#include "tests/provider/party.h"

#include <sys/mman.h>

START_TEST(a_message_of_over_4_gib_arrives)
{
	/* Each buffer is one piece of memory, mapped again and again. The tails are their own. */
	enum { PIECE = MIB(16), PIECES = 257, TAIL = 12345 };
	size_t body = (size_t)PIECE * PIECES;
	struct parties two = parties_open(_i);
	char *buffers[2];

	for (int side = 0; side < 2; side++) {
		AUTO_CLOSE int piece = memfd_create("piece", 0);
		char *buffer = buffers[side] =
			mmap(NULL, body + TAIL, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

		require(buffer != MAP_FAILED && !ftruncate(piece, PIECE), "no memory: %m");
		for (size_t at = 0; at < body; at += PIECE)
			require(mmap(buffer + at, PIECE, PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_FIXED | MAP_POPULATE, piece, 0) != MAP_FAILED,
				"mmap: %m");
	}
	pattern_fill(buffers[0], PIECE, 1);
	pattern_fill(buffers[0] + body, TAIL, 2);
	expect(fi_recv(two.b->ep, buffers[1], body + TAIL, NULL, PEER, NULL), 0);
	expect(fi_send(two.a->ep, buffers[0], body + TAIL, NULL, PEER, NULL), 0);
	expect(party_expect(two.b, NULL, 0).len, body + TAIL);
	require(pattern_matches(buffers[1], PIECE, 1) &&
			pattern_matches(buffers[1] + body, TAIL, 2),
		"the message differs");
	parties_close(two);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(a_message_of_over_4_gib_arrives, PLACEMENTS);
	return harness_run(argc, argv);
}
