#include "shm/copy.h"

#ifdef __x86_64__
#include <immintrin.h>

enum { LINE = 64 };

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
