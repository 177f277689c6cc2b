/* A test's child processes and commands, and what /proc says of them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define PRINTF_LIKE(n) __attribute__((format(printf, (n), (n) + 1)))

/* Runs @body in a forked child, which has a copy of all that @argument points to. */
pid_t child_start(void (*body)(void *argument), void *argument);
/* Waits for the child to end. Returns its exit code, or 128 plus the signal that ended it. */
int child_status(pid_t child);
/* Waits for the child, which must succeed. */
void child_wait(pid_t child);
/* Sends SIGKILL and waits. The child must not have failed before. */
void child_kill(pid_t child);
/* Returns once the child is stopped. */
void child_pause(pid_t child);
void child_resume(pid_t child);
bool child_is_running(pid_t child);
/* Pins the caller to the core that it is on. */
void stay_on_one_core(void);

/* Zeroed memory that later children share. */
void *shared_memory(size_t size);
/* Takes @uid as user and group, for good. */
void become_user(uid_t uid);

/* These run a line of sh. Begin it with "exec" to get the program's own process. */
pid_t shell_start(const char *format, ...) PRINTF_LIKE(1);
int shell_status(const char *format, ...) PRINTF_LIKE(1);
/* The command must succeed. Returns its output, in memory that lasts as long as the process. */
char *shell(const char *format, ...) PRINTF_LIKE(1);

size_t process_children(pid_t parent, pid_t *children, size_t cap);
size_t process_fd_count(pid_t pid);
/* A number from /proc/PID/status, such as "RssShmem" (in KiB) or "voluntary_ctxt_switches". */
uint64_t process_status(pid_t pid, const char *field);
uint64_t process_cpu_ns(pid_t pid);
/* Whether its main thread is blocked in the kernel. */
bool process_is_asleep(pid_t pid);
bool process_is_stopped(pid_t pid);
/* Watches it for half a second: whether it hardly ran, hardly woke, and is now asleep. */
bool process_rests(pid_t pid);
/* How many memfds it has mapped. */
size_t process_memfd_count(pid_t pid);
