/* Restricts the system calls of this process and its descendants, for good. */
#pragma once

#include "tests/e2e/harness/harness.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* The two actions are SECCOMP_RET_* values. */
static inline void filter_syscall(int number, uint32_t action, uint32_t action_for_others)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, action_for_others),
	};
	struct sock_fprog program = { COUNT_OF(code), code };

	expect(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	expect(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}
