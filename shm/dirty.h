/* A reader dirties the cache lines of a queue before it gives them back to a writer on another
 * core.
 *
 * Between AMD cores that share no cache, writing again to a line that the other has only read is up
 * to ten times slower than writing to one that it has also written. The reader's write costs
 * little, since it has the line already. Other makers' processors are left alone, as they are
 * unmeasured. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether it pays, for @len bytes that were written on @writer_cpu, as current_cpu() gives it. */
bool dirty_lines_pays(uint64_t len, uint32_t writer_cpu);
/* Changes no byte. Nobody else may be writing them. */
void dirty_lines(uint8_t *bytes, size_t len);
