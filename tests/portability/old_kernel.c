/* usage: old-kernel COMMAND...
 * Runs a command, and all that it starts, with what Linux gained after 4.18 refused as 4.18 refuses
 * it. A seccomp filter stands in for that kernel's interface, and says nothing of its behaviour. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The first number of each kind that is newer than 4.18. */
enum {
	FIRST_NEW_SYSCALL = 424,
	FIRST_NEW_ADVICE = 20,	      /* MADV_COLD, and later MADV_POPULATE_* */
	FIRST_NEW_SEAL = 0x10,	      /* F_SEAL_FUTURE_WRITE */
	FIRST_NEW_MEMFD_FLAG = 0x8,   /* MFD_NOEXEC_SEAL */
	FIRST_NEW_UDP_OPTION = 104,   /* UDP_GRO */
	FIRST_NEW_SOCKET_OPTION = 61, /* SO_TXTIME */
	FIRST_NEW_BARRIER = 0x80,     /* MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ */
};

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS_EQUAL_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define REFUSE_FROM(field, first, error)                                                           \
	LOAD(field), BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, first, 0, 1),                             \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define IN_CALL(call, argument, first, error)                                                      \
	LOAD(nr), UNLESS_EQUAL_SKIP(call, 3), REFUSE_FROM(args[argument], first, error)
/* For a call whose second argument says what its third means. */
#define IN_COMMAND(call, command, first, error)                                                    \
	LOAD(nr), UNLESS_EQUAL_SKIP(call, 5), LOAD(args[1]), UNLESS_EQUAL_SKIP(command, 3),        \
		REFUSE_FROM(args[2], first, error)

int main(int argc, char **argv)
{
	struct sock_filter rules[] = {
		REFUSE_FROM(nr, FIRST_NEW_SYSCALL, ENOSYS),
		IN_CALL(SYS_madvise, 2, FIRST_NEW_ADVICE, EINVAL),
		IN_CALL(SYS_memfd_create, 1, FIRST_NEW_MEMFD_FLAG, EINVAL),
		IN_CALL(SYS_membarrier, 0, FIRST_NEW_BARRIER, EINVAL),
		IN_COMMAND(SYS_fcntl, F_ADD_SEALS, FIRST_NEW_SEAL, EINVAL),
		IN_COMMAND(SYS_setsockopt, IPPROTO_UDP, FIRST_NEW_UDP_OPTION, ENOPROTOOPT),
		IN_COMMAND(SYS_setsockopt, SOL_SOCKET, FIRST_NEW_SOCKET_OPTION, ENOPROTOOPT),
		IN_COMMAND(SYS_getsockopt, SOL_SOCKET, FIRST_NEW_SOCKET_OPTION, ENOPROTOOPT),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	if (argc > 1 && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	    !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		execvp(argv[1], argv + 1);
	perror("old-kernel");
	return 1;
}
