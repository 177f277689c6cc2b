#include "shm/copy.h"

#include "shm/word.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

/* glibc copies 2 KiB to 1 MiB with `rep movsb`. On Zen 3 and 4 that is fifteen times slower than a
 * vector loop if the target lies just after the source within a page, as a payload does after a
 * page-aligned buffer, and on Zen 4 up to three times slower on lines that another core has used.
 * On Zen 5 it is slower only for the shortest of them. */
enum { VECTOR_LEN_MIN = 2048, VECTOR_LEN_MAX = 1 << 20, ZEN5_VECTOR_LEN_MAX = 6 << 10 };
enum { ZEN5_FAMILY = 0x1a };

static size_t vector_len_max;

__attribute__((constructor)) static void choose_vector_len_max(void)
{
	unsigned version, ebx, ecx, edx;

	__builtin_cpu_init();
	if (!__builtin_cpu_is("amd") || !__builtin_cpu_supports("avx2"))
		return;
	__cpuid(1, version, ebx, ecx, edx);

	unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
	vector_len_max = family < ZEN5_FAMILY ? VECTOR_LEN_MAX : ZEN5_VECTOR_LEN_MAX;
}

/* Loads run a line ahead of stores. A load waits for an earlier store to the
 * same place in another page, and a payload often lies just after its source in that sense. */
__attribute__((target("avx2"))) static void copy_lines(uint8_t *to, const uint8_t *from, size_t len,
						       bool uncached)
{
	size_t at = -(uintptr_t)to % CACHE_LINE;
	const __m256i *source = (const __m256i *)(from + at);
	__m256i low = _mm256_loadu_si256(source), high = _mm256_loadu_si256(source + 1);

	memcpy(to, from, at);
	for (; at + CACHE_LINE + CACHE_LINE <= len; at += CACHE_LINE) {
		__m256i *target = (__m256i *)(to + at);

		source += 2;

		__m256i next_low = _mm256_loadu_si256(source);
		__m256i next_high = _mm256_loadu_si256(source + 1);
		if (uncached) {
			_mm256_stream_si256(target, low);
			_mm256_stream_si256(target + 1, high);
		} else {
			_mm256_store_si256(target, low);
			_mm256_store_si256(target + 1, high);
		}
		low = next_low;
		high = next_high;
	}
	memcpy(to + at, from + at, len - at);
	/* Such stores are weakly ordered, so a release alone would not publish them. */
	if (uncached)
		_mm_sfence();
}
#endif

void copy_long(void *to, const void *from, size_t len)
{
#ifdef __x86_64__
	if (len > VECTOR_LEN_MIN && len <= vector_len_max) {
		copy_lines(to, from, len, false);
		return;
	}
#endif
	memcpy(to, from, len);
}

void copy_uncached(void *to, const void *from, size_t len)
{
#ifdef __x86_64__
	if (len >= CACHE_LINE + CACHE_LINE && __builtin_cpu_supports("avx2")) {
		copy_lines(to, from, len, true);
		return;
	}
#endif
	memcpy(to, from, len);
}
