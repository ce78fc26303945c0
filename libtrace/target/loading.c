#include "libtrace/target/loading.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/sys/signals.h"
#include "libtrace/sys/procmaps.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define EXEC_STOP (SIGTRAP | PTRACE_EVENT_EXEC << 8)
#define MAX_STOPS 4000

bool loading__hold(uint32_t tgid)
{
	/* A tracer without this would cost a set-user-ID program its privileges. */
	return privileges__have(CAP_SYS_PTRACE) &&
	       !ptrace(PTRACE_SEIZE, tgid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD);
}

static bool is_file(uint32_t tgid, uint64_t fd)
{
	struct statx status;
	char path[48];

	snprintf(path, sizeof(path), "/proc/%u/fd/%d", tgid, (int)fd);
	return !statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &status) &&
	       S_ISREG(status.stx_mode);
}

/* What a static program's start-up does, or a wrapper such as env before its exec. */
static bool is_preliminary(uint32_t tgid, uint64_t call, uint64_t first_argument)
{
	/* clang-format off */
	static const long calls[] = {
		SYS_brk, SYS_mmap, SYS_munmap, SYS_mprotect, SYS_set_tid_address, SYS_rseq,
		SYS_set_robust_list, SYS_prlimit64, SYS_getrandom, SYS_uname, SYS_execve,
		SYS_openat, SYS_close, SYS_fstat, SYS_newfstatat, SYS_readlinkat, SYS_getcwd,
		SYS_chdir, SYS_futex, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_getpid, SYS_getppid,
		SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getpriority, SYS_setpriority,
		SYS_sched_getaffinity, SYS_sched_setaffinity,
#ifdef __x86_64__
		SYS_arch_prctl, SYS_readlink,
#endif
	};
	/* clang-format on */

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		if (call == (uint64_t)calls[i])
			return true;
	}
	return call == SYS_read && is_file(tgid, first_argument);
}

static bool is_in_loader(uint32_t tgid, uint64_t address)
{
	OWNED_PROCMAPS maps = {};
	const struct procmap *map = procmaps__read(&maps, tgid, PROCMAPS_EXECUTABLE)
					    ? NULL
					    : procmaps__find(&maps, address);

	return map && text__starts_with(basename(map->path), "ld-");
}

/* The stop's code, or -1. An exit is left for the command's own waiter. */
static int wait_for_stop(uint32_t tgid)
{
	siginfo_t info;

	while (waitid(P_PID, tgid, &info, WEXITED | WSTOPPED | WNOWAIT)) {
		if (errno != EINTR || signals__received())
			return -1;
	}
	return info.si_code == CLD_TRAPPED ? info.si_status : -1;
}

void loading__run(uint32_t tgid, bool (*is_done)(void *context), void *context)
{
	uint64_t call = 0;
	int stop;

	for (int stops = 0; (stop = wait_for_stop(tgid)) == SYSCALL_STOP || stop == EXEC_STOP;) {
		struct __ptrace_syscall_info info = {};

		if (++stops > MAX_STOPS || signals__received() ||
		    ptrace(PTRACE_GET_SYSCALL_INFO, tgid, sizeof(info), &info) < 0)
			break;
		if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
			call = info.entry.nr;
			if (!is_preliminary(tgid, call, info.entry.args[0]) &&
			    !is_in_loader(tgid, info.instruction_pointer))
				break;
		} else if (call == SYS_mprotect && is_done(context)) {
			break;
		}
		ptrace(PTRACE_SYSCALL, tgid, 0, 0);
	}
	/* A signal that was on its way is passed on. */
	ptrace(PTRACE_DETACH, tgid, 0, stop > 0 && stop < NSIG ? stop : 0);
}
