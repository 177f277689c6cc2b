#include "shm/copy.h"

#ifdef __x86_64__
#include <immintrin.h>

/* glibc copies these lengths with `rep movsb`, which on AMD is up to ten times slower when the two
 * buffers lie less than 32 bytes apart within a page, as a payload and a user's buffer often do.
 * A plain loop has no such cliff, and can ask early for lines that the other core holds. */
enum { LINE = 64, PREFETCH_AHEAD = 1024, LOOP_LEN_MAX = 32 << 20 };

typedef uint8_t half_line __attribute__((vector_size(LINE / 2), aligned(1), may_alias));

__attribute__((target("avx2"))) static inline void copy_line(uint8_t *to, const uint8_t *from)
{
	half_line first = ((const half_line *)from)[0], second = ((const half_line *)from)[1];

	((half_line *)to)[0] = first;
	((half_line *)to)[1] = second;
}

__attribute__((target("avx2,prfchw"))) static void copy_lines(uint8_t *to, const uint8_t *from,
							      size_t len)
{
	size_t at = LINE - (uintptr_t)to % LINE;

	copy_line(to, from);
	for (; at + PREFETCH_AHEAD < len; at += LINE) {
		__builtin_prefetch(to + at + PREFETCH_AHEAD, 1);
		__builtin_prefetch(from + at + PREFETCH_AHEAD, 0);
		copy_line(to + at, from + at);
	}
	for (; at + LINE < len; at += LINE)
		copy_line(to + at, from + at);
	copy_line(to + len - LINE, from + len - LINE);
}

__attribute__((target("avx2"))) static void stream_lines(uint8_t *to, const uint8_t *from,
							 size_t len)
{
	size_t at = -(uintptr_t)to % LINE;

	memcpy(to, from, at);
	for (; at + LINE <= len; at += LINE) {
		const __m256i *line = (const __m256i *)(from + at);

		_mm256_stream_si256((__m256i *)(to + at), _mm256_loadu_si256(line));
		_mm256_stream_si256((__m256i *)(to + at) + 1, _mm256_loadu_si256(line + 1));
	}
	memcpy(to + at, from + at, len - at);
	/* These stores are weakly ordered, so a release alone would not publish them. */
	_mm_sfence();
}
#endif

void copy_long(void *to, const void *from, size_t len)
{
#ifdef __x86_64__
	if (len <= LOOP_LEN_MAX && __builtin_cpu_supports("avx2")) {
		copy_lines(to, from, len);
		return;
	}
#endif
	memcpy(to, from, len);
}

void copy_uncached(void *to, const void *from, size_t len)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2")) {
		stream_lines(to, from, len);
		return;
	}
#endif
	memcpy(to, from, len);
}
