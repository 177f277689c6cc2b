#include "shm/copy.h"

/* glibc copies from a little over 2 KiB up to 1 MiB with `rep movsb`. On Zen 3 that is
 * fifteen times slower if the target lies 1 to 31 bytes after the source within a page, as a
 * payload does after a page-aligned buffer. Shorter pieces keep to glibc's vector loop. */
enum { PIECE_LEN = 2048, MOVSB_LEN_MAX = 1 << 20, ALIAS_PERIOD = 4096, ALIAS_DISTANCE = 32 };

void copy_long(void *to, const void *from, size_t len)
{
	size_t distance = ((uintptr_t)to - (uintptr_t)from) % ALIAS_PERIOD, at = 0;

	if (distance && distance < ALIAS_DISTANCE && len <= MOVSB_LEN_MAX)
		/* Volatile, since GCC turns a copy of a known length into `rep movsq`. */
		for (volatile size_t piece = PIECE_LEN; len - at > piece; at += piece)
			memcpy((uint8_t *)to + at, (const uint8_t *)from + at, piece);
	memcpy((uint8_t *)to + at, (const uint8_t *)from + at, len - at);
}

#ifdef __x86_64__
#include <immintrin.h>

enum { LINE = 64 };

/* Loads run a line ahead of stores. A load waits for an earlier store to the
 * same place in another page, and a payload often lies just after its source in that sense. */
__attribute__((target("avx2"))) static void stream_lines(uint8_t *to, const uint8_t *from,
							 size_t len)
{
	size_t at = -(uintptr_t)to % LINE;
	const __m256i *source = (const __m256i *)(from + at);
	__m256i low = _mm256_loadu_si256(source), high = _mm256_loadu_si256(source + 1);

	memcpy(to, from, at);
	for (; at + LINE + LINE <= len; at += LINE) {
		source += 2;

		__m256i next_low = _mm256_loadu_si256(source);
		__m256i next_high = _mm256_loadu_si256(source + 1);
		_mm256_stream_si256((__m256i *)(to + at), low);
		_mm256_stream_si256((__m256i *)(to + at) + 1, high);
		low = next_low;
		high = next_high;
	}
	memcpy(to + at, from + at, len - at);
	/* These stores are weakly ordered, so a release alone would not publish them. */
	_mm_sfence();
}
#endif

void copy_uncached(void *to, const void *from, size_t len)
{
#ifdef __x86_64__
	if (len >= LINE + LINE && __builtin_cpu_supports("avx2")) {
		stream_lines(to, from, len);
		return;
	}
#endif
	memcpy(to, from, len);
}
