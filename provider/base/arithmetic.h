/* The operations of fi_atomic(3), on memory of any alignment. */
#pragma once

#include <rdma/fi_domain.h>

/* The size of one element, or 0 if @operation is not offered on @datatype. */
size_t arithmetic_size(unsigned datatype, unsigned operation);

/* How many arrays come with @operation: none for a read, two for a comparison, or else one. */
static inline size_t arithmetic_operands(unsigned operation)
{
	return operation == FI_ATOMIC_READ ? 0 : operation >= FI_CSWAP ? 2 : 1;
}

/* Updates the @len bytes at @target and leaves their old values in @old. @operands holds the values
 * and then the comparands. Aligned elements of up to 8 bytes change atomically for the processor
 * too, so domains and processes that share the memory do not lose each other's updates. */
void arithmetic_apply(unsigned datatype, unsigned operation, void *target, const void *operands,
		      size_t len, void *old);
