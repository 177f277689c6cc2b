/* A queue holds one flow's stream of records, in fragments of an arena. One format serves all
 * three uses: client to daemon, daemon to client, and client to client in a fast box.
 *
 * The writer appends fragments to a small table, and frees one when the reader has counted it
 * done. It may *seal* the last fragment by shortening it to what it has written. A reader follows
 * `tail`, or in a box polls the next record header, which is zero until the record is whole. */
#pragma once

#include "shm/word.h"

#include <endian.h>

enum { QUEUE_FRAGMENTS = 32, RECORD_HEADER = 8 };
#define MESSAGE_MAX (UINT32_C(1) << 30)

/* A record is a little-endian header (length << 32 | kind) and a payload, padded with zeros to a
 * multiple of 8. */
enum record_kind {
	RECORD_NONE,
	RECORD_MESSAGE,
	RECORD_SWITCH, /* the flow goes on in its fast box */
	RECORD_SEAL,   /* not part of the stream: lies just past a sealed fragment's end */
};

struct fragment {
	word64 start;  /* stream position */
	word32 block;  /* where in the arena */
	word32 length; /* a multiple of 8, and perhaps FRAGMENT_ENDS_RECORD */
};

/* The sender says that a record ends here, so one that runs past is a lie. */
enum { FRAGMENT_ENDS_RECORD = 1 };

struct queue {
	/* The writer's. */
	OWN_LINE_PAIR word64 tail;
	OWN_LINE_PAIR word32 fragment_count;
	word32 writer_need_wakeup; /* for room */
	word32 writer_cpu, writer_wants_coalescing;
	word64 wake_at; /* the writer need not hear of room until this much is released */
	OWN_LINE struct fragment fragments[QUEUE_FRAGMENTS];

	/* The reader's. The daemon closes the flag of a box whose reader has died. */
	OWN_LINE word32 reader_need_wakeup;
	word32 reader_error; /* why it has stopped reading; 0 for a close in good order */
	word32 reader_cpu;
	word32 reader_is_dedicated; /* it reads little else */
	OWN_LINE word64 released;   /* follows `consumed` now and then */
	word32 fragments_done;
	word64 awaited; /* the end of a record that it has seen a part of; only ever rises */
	OWN_LINE_PAIR word64 consumed;
};

/* A checked, private copy of a fragment. */
struct fragment_view {
	uint64_t start, end; /* stream positions */
	uint64_t offset;     /* of @start in the arena */
	bool ends_record;
};

static inline uint64_t record_size(uint64_t len)
{
	return RECORD_HEADER + round_up_to(len, 8);
}

static inline uint64_t record_header(enum record_kind kind, uint64_t len)
{
	return htole64(len << 32 | kind);
}

static inline uint32_t record_kind_of(uint64_t header)
{
	return (uint32_t)le64toh(header);
}

static inline uint32_t record_len_of(uint64_t header)
{
	return (uint32_t)(le64toh(header) >> 32);
}

/* For a reader that has just released all before @position. */
static inline bool queue_writer_cares(const struct queue *queue, uint64_t position)
{
	/* Pairs with the fence in writer_wake_at(): it sees the room or we see its wish. */
	fence_full();
	return position >= load_relaxed(&queue->wake_at);
}

/* The length for an ordinary fragment of a queue that holds @backlog of at most @limit bytes.
 * Doubling keeps an idle flow small and a full one within the table. */
uint64_t fragment_length_for(uint64_t backlog, uint64_t limit);

void queue_set_fragment(struct queue *queue, uint32_t index, const struct fragment_view *run);
/* Returns false if the fragment lies outside @arena_size or is misaligned. */
bool queue_get_fragment(const struct queue *queue, uint32_t index, uint64_t arena_size,
			struct fragment_view *run);
/* Finds the fragment that holds @position, from *@index on, and moves *@index to it.
 * -EAGAIN: there is none yet, and *@index is past them all. -EPROTO: the table is corrupt. */
int queue_find(const struct queue *queue, uint32_t *index, uint64_t position, uint64_t arena_size,
	       struct fragment_view *run);
