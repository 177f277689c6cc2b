/* Sends long runs with no copy: the kernel is given the very pages that they were sealed into.
 *
 * It does not say when it has done with them, so a slot is written again only once the peer has
 * acknowledged all of it. Slots with lost packets come back by exchanging all pages for new ones,
 * which leaves the kernel the old. All zero is a splicer that holds nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* Together more than a private cache holds: a line that was just read is slow to write again. */
enum { SPLICER_SLOTS = 128, SPLICER_SLOT_BYTES = 64 << 10 };

struct splicer_slot {
	uint32_t unacked_bytes;
	uint16_t ticket;
};

struct splicer {
	uint8_t *mapping, *bytes;
	struct splicer_slot slots[SPLICER_SLOTS];
	uint16_t ticket; /* of the last claim */
	uint64_t claimed_ns, renewed_ns, refused_until_ns;
	bool has_pipe;
	int pipe[2];
};

/* Before Linux 6.5, an IPv6 socket sends each spliced page as a datagram of its own. */
bool splicer_suits_kernel(void);
/* Returns the slot for splicer->ticket, or NULL if this run must be copied. */
uint8_t *splicer_claim(struct splicer *splicer, uint64_t now_ns);
/* @len bytes of the last claim are to be sent. */
void splicer_commit(struct splicer *splicer, size_t len);
/* Sends @message, which lies at the start of a slot. False: it is to be sent the ordinary way,
 * before anything else on @fd. */
bool splicer_send(struct splicer *splicer, int fd, const struct msghdr *message);
void splicer_note_acked(struct splicer *splicer, uint16_t ticket, size_t len);
/* Before a sleep, with nothing waiting to be sent. Gives back memory that has long been unused. */
void splicer_tidy(struct splicer *splicer, uint64_t now_ns);
void splicer_close(struct splicer *splicer);
