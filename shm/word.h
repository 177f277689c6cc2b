/* Short names for the accesses that shared memory needs. A shared word has one writer at a
 * time, so none needs a lock. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

enum { CACHE_LINE = 64 };

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define load_relaxed(word) atomic_load_explicit(word, memory_order_relaxed)
#define load_acquire(word) atomic_load_explicit(word, memory_order_acquire)
#define store_relaxed(word, value) atomic_store_explicit(word, value, memory_order_relaxed)
#define store_release(word, value) atomic_store_explicit(word, value, memory_order_release)
#define fence_full() atomic_thread_fence(memory_order_seq_cst)
#define fence_compiler() atomic_signal_fence(memory_order_seq_cst)

/* Processors fetch lines in pairs, so words that change per message keep a pair to themselves. */
#define OWN_LINE _Alignas(CACHE_LINE)
#define OWN_LINE_PAIR _Alignas(128)

/* The unit of allocation, and a multiple of every kernel's page size. */
enum { BLOCK_BYTES = 4096, PAGE_BYTES_MAX = 65536 };

typedef _Atomic uint32_t word32;
typedef _Atomic uint64_t word64;

/* Leaves the line shared if the value is already there. */
static inline void store_if_changed(word32 *word, uint32_t value)
{
	if (load_relaxed(word) != value)
		store_relaxed(word, value);
}

/* @unit is a power of two. */
static inline uint64_t round_up_to(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) & ~(unit - 1);
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}
