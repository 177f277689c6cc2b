/* The limit on one host: a bare spinning ring each way, with no addresses, checks or sleep. Slots
 * have one size for the whole run, and a slot is full when its first word is its position + 1. */
#include "tests/bench/wire.h"

#include <stdatomic.h>

enum { RING = 1 << 20, PIECE = 16 << 10, MARK = sizeof(uint64_t) };

static struct ring {
	_Alignas(128) _Atomic uint64_t read;
	_Alignas(4096) char slots[RING];
} * out, *in;
static uint64_t head, room, tail;
static size_t slot_size;

static char *slot_at(struct ring *ring, uint64_t *position)
{
	if (*position % RING + slot_size > RING)
		*position += RING - *position % RING;
	return ring->slots + *position % RING;
}

static void relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#endif
}

static void send_pieces(int to, const void *buf, size_t len)
{
	for (size_t done = 0; done < len; done += PIECE, head += slot_size) {
		char *slot = slot_at(out, &head);

		while (head + slot_size > room)
			room = atomic_load_explicit(&out->read, memory_order_acquire) + RING;
		memcpy(slot + MARK, (const char *)buf + done, MIN(len - done, PIECE));
		atomic_store_explicit((_Atomic uint64_t *)slot, head + 1, memory_order_release);
	}
}

static size_t receive_pieces(void *buf, size_t len)
{
	for (size_t done = 0; done < len; done += PIECE, tail += slot_size) {
		char *slot = slot_at(in, &tail);

		while (atomic_load_explicit((_Atomic uint64_t *)slot, memory_order_acquire) !=
		       tail + 1)
			relax();
		memcpy((char *)buf + done, slot + MARK, MIN(len - done, PIECE));
		if ((tail ^ (tail + slot_size)) >= RING / 8)
			atomic_store_explicit(&in->read, tail + slot_size, memory_order_release);
	}
	return len;
}

struct wire wire_open(const struct party *party)
{
	struct ring *both = party_share("rings", 2 * sizeof(*both));
	size_t needed = MIN(party->size, PIECE) + MARK;

	slot_size = roundup(needed, needed <= 32 ? 16 : 64);
	out = &both[party->rank];
	in = &both[!party->rank];
	return (struct wire){ .send = send_pieces, .receive = receive_pieces };
}
