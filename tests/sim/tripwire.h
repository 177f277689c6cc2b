/* Stops a program at one chosen store to a range of memory, as a crash there would.
 *
 * The range is made read-only. Each store faults, and is then let through by a single step, which
 * only x86-64 offers to a process itself. */
#pragma once

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TRIPWIRES_MAX = 4 };

/* Returns false where stores cannot be counted. A trip jumps to @landing, with the index of the
 * wire plus 1. */
bool tripwire_init(sigjmp_buf *landing);
/* Wire @index now covers this range of whole pages, and no other. */
void tripwire_cover(unsigned index, void *base, size_t size);
/* Trips at the @nth store from now on any wire, just before it or just @after. 0: never. */
void tripwire_arm(uint64_t nth, bool after);
/* Stores to all wires so far. */
uint64_t tripwire_count(void);
