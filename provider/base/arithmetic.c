#include "provider/base/arithmetic.h"

#include "provider/base/util.h"

#include <string.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses. */

/* The cases of a switch that computes the new value of x, given operand y and comparand c. */
#define CASE(operation, type, value)                                                               \
	case operation:                                                                            \
		x = (type)(value);                                                                 \
		break;

/* Sums and products of integers are unsigned, so that they wrap. */
#define COMPLEX_CASES(type, wide)                                                                  \
	CASE(FI_SUM, type, (wide)x + (wide)y)                                                      \
	CASE(FI_PROD, type, (wide)x *(wide)y)                                                      \
	CASE(FI_LOR, type, x != 0 || y != 0)                                                       \
	CASE(FI_LAND, type, x != 0 && y != 0)                                                      \
	CASE(FI_LXOR, type, (x != 0) != (y != 0))                                                  \
	CASE(FI_ATOMIC_WRITE, type, y)                                                             \
	CASE(FI_CSWAP, type, c == x ? y : x)                                                       \
	CASE(FI_CSWAP_NE, type, c != x ? y : x)

#define REAL_CASES(type, wide)                                                                     \
	COMPLEX_CASES(type, wide)                                                                  \
	CASE(FI_MIN, type, y < x ? y : x)                                                          \
	CASE(FI_MAX, type, y > x ? y : x)                                                          \
	CASE(FI_CSWAP_LE, type, c <= x ? y : x)                                                    \
	CASE(FI_CSWAP_LT, type, c < x ? y : x)                                                     \
	CASE(FI_CSWAP_GE, type, c >= x ? y : x)                                                    \
	CASE(FI_CSWAP_GT, type, c > x ? y : x)

#define INTEGER_CASES(type, wide)                                                                  \
	REAL_CASES(type, wide)                                                                     \
	CASE(FI_BOR, type, x | y)                                                                  \
	CASE(FI_BAND, type, (x & y))                                                               \
	CASE(FI_BXOR, type, x ^ y)                                                                 \
	CASE(FI_MSWAP, type, (y & c) | (x & ~c))

#define COMBINER(name, type, wide, CASES)                                                          \
	static void name(unsigned operation, void *value, const void *operand,                     \
			 const void *comparand)                                                    \
	{                                                                                          \
		type x, y, c;                                                                      \
                                                                                                   \
		memcpy(&x, value, sizeof(x));                                                      \
		memcpy(&y, operand, sizeof(y));                                                    \
		memcpy(&c, comparand, sizeof(c));                                                  \
		switch (operation) {                                                               \
			CASES(type, wide)                                                          \
		}                                                                                  \
		memcpy(value, &x, sizeof(x));                                                      \
	}

/* NOLINTEND(bugprone-macro-parentheses) */

COMBINER(combine_int8, int8_t, uint64_t, INTEGER_CASES)
COMBINER(combine_uint8, uint8_t, uint64_t, INTEGER_CASES)
COMBINER(combine_int16, int16_t, uint64_t, INTEGER_CASES)
COMBINER(combine_uint16, uint16_t, uint64_t, INTEGER_CASES)
COMBINER(combine_int32, int32_t, uint64_t, INTEGER_CASES)
COMBINER(combine_uint32, uint32_t, uint64_t, INTEGER_CASES)
COMBINER(combine_int64, int64_t, uint64_t, INTEGER_CASES)
COMBINER(combine_uint64, uint64_t, uint64_t, INTEGER_CASES)
COMBINER(combine_float, float, float, REAL_CASES)
COMBINER(combine_double, double, double, REAL_CASES)
COMBINER(combine_long_double, long double, long double, REAL_CASES)
COMBINER(combine_float_complex, float _Complex, float _Complex, COMPLEX_CASES)
COMBINER(combine_double_complex, double _Complex, double _Complex, COMPLEX_CASES)
COMBINER(combine_long_complex, long double _Complex, long double _Complex, COMPLEX_CASES)

#define BIT(operation) (1U << (operation))

enum {
	COMPLEX = BIT(FI_SUM) | BIT(FI_PROD) | BIT(FI_LOR) | BIT(FI_LAND) | BIT(FI_LXOR) |
		  BIT(FI_ATOMIC_READ) | BIT(FI_ATOMIC_WRITE) | BIT(FI_CSWAP) | BIT(FI_CSWAP_NE),
	REAL = COMPLEX | BIT(FI_MIN) | BIT(FI_MAX) | BIT(FI_CSWAP_LE) | BIT(FI_CSWAP_LT) |
	       BIT(FI_CSWAP_GE) | BIT(FI_CSWAP_GT),
	INTEGER = REAL | BIT(FI_BOR) | BIT(FI_BAND) | BIT(FI_BXOR) | BIT(FI_MSWAP),
};

static const struct datatype {
	size_t size;
	unsigned operations;
	void (*combine)(unsigned operation, void *value, const void *operand,
			const void *comparand);
} datatypes[] = {
	[FI_INT8] = { 1, INTEGER, combine_int8 },
	[FI_UINT8] = { 1, INTEGER, combine_uint8 },
	[FI_INT16] = { 2, INTEGER, combine_int16 },
	[FI_UINT16] = { 2, INTEGER, combine_uint16 },
	[FI_INT32] = { 4, INTEGER, combine_int32 },
	[FI_UINT32] = { 4, INTEGER, combine_uint32 },
	[FI_INT64] = { 8, INTEGER, combine_int64 },
	[FI_UINT64] = { 8, INTEGER, combine_uint64 },
	[FI_FLOAT] = { sizeof(float), REAL, combine_float },
	[FI_DOUBLE] = { sizeof(double), REAL, combine_double },
	[FI_LONG_DOUBLE] = { sizeof(long double), REAL, combine_long_double },
	[FI_FLOAT_COMPLEX] = { 2 * sizeof(float), COMPLEX, combine_float_complex },
	[FI_DOUBLE_COMPLEX] = { 2 * sizeof(double), COMPLEX, combine_double_complex },
	[FI_LONG_DOUBLE_COMPLEX] = { 2 * sizeof(long double), COMPLEX, combine_long_complex },
};

union element {
	uint8_t u8;
	uint16_t u16;
	uint32_t u32;
	uint64_t u64;
	long double _Complex largest;
};

size_t arithmetic_size(unsigned datatype, unsigned operation)
{
	if (datatype >= LENGTH(datatypes) || operation > FI_MSWAP ||
	    !(datatypes[datatype].operations & BIT(operation)))
		return 0;
	return datatypes[datatype].size;
}

#define EXCHANGE(type, field)                                                                      \
	__atomic_compare_exchange_n((type *)target, &old->field, new->field, false,                \
				    __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)

/* Returns false, with the present value in @old, if @target no longer holds that. */
static bool replace(void *target, size_t size, union element *old, const union element *new)
{
	switch ((uintptr_t)target % size ? 0 : size) {
	case 1:
		return EXCHANGE(uint8_t, u8);
	case 2:
		return EXCHANGE(uint16_t, u16);
	case 4:
		return EXCHANGE(uint32_t, u32);
	case 8:
		return EXCHANGE(uint64_t, u64);
	default:
		memcpy(target, new, size);
		return true;
	}
}

void arithmetic_apply(unsigned datatype, unsigned operation, void *target, const void *operands,
		      size_t len, void *old)
{
	const struct datatype *type = &datatypes[datatype];
	size_t to_comparand = arithmetic_operands(operation) == 2 ? len : 0;

	for (size_t at = 0; at < len; at += type->size) {
		const char *operand = (const char *)operands + at;
		union element before, after;

		memcpy(&before, (char *)target + at, type->size);
		while (operation != FI_ATOMIC_READ) {
			after = before;
			type->combine(operation, &after, operand, operand + to_comparand);
			if (replace((char *)target + at, type->size, &before, &after))
				break;
		}
		memcpy((char *)old + at, &before, type->size);
	}
}
