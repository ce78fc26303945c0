#include "libtrace/sys/syscall_names.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/parse.h"

#define LAST_ERRNO 4095

/* Written out, since a build's headers are often older than the kernel that it runs on. */
// clang-format off
static const char *const names[SYSCALL_NUMBERS] = {
#ifdef __x86_64__
	[0] = "read", "write", "open", "close", "stat", "fstat", "lstat", "poll", "lseek", "mmap",
	[10] = "mprotect", "munmap", "brk", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn",
	[16] = "ioctl", "pread64", "pwrite64", "readv", "writev", "access", "pipe", "select",
	[24] = "sched_yield", "mremap", "msync", "mincore", "madvise", "shmget", "shmat", "shmctl",
	[32] = "dup", "dup2", "pause", "nanosleep", "getitimer", "alarm", "setitimer", "getpid",
	[40] = "sendfile", "socket", "connect", "accept", "sendto", "recvfrom", "sendmsg",
	[47] = "recvmsg", "shutdown", "bind", "listen", "getsockname", "getpeername", "socketpair",
	[54] = "setsockopt", "getsockopt", "clone", "fork", "vfork", "execve", "exit", "wait4",
	[62] = "kill", "uname", "semget", "semop", "semctl", "shmdt", "msgget", "msgsnd", "msgrcv",
	[71] = "msgctl", "fcntl", "flock", "fsync", "fdatasync", "truncate", "ftruncate",
	[78] = "getdents", "getcwd", "chdir", "fchdir", "rename", "mkdir", "rmdir", "creat", "link",
	[87] = "unlink", "symlink", "readlink", "chmod", "fchmod", "chown", "fchown", "lchown",
	[95] = "umask", "gettimeofday", "getrlimit", "getrusage", "sysinfo", "times", "ptrace",
	[102] = "getuid", "syslog", "getgid", "setuid", "setgid", "geteuid", "getegid", "setpgid",
	[110] = "getppid", "getpgrp", "setsid", "setreuid", "setregid", "getgroups", "setgroups",
	[117] = "setresuid", "getresuid", "setresgid", "getresgid", "getpgid", "setfsuid",
	[123] = "setfsgid", "getsid", "capget", "capset", "rt_sigpending", "rt_sigtimedwait",
	[129] = "rt_sigqueueinfo", "rt_sigsuspend", "sigaltstack", "utime", "mknod", "uselib",
	[135] = "personality", "ustat", "statfs", "fstatfs", "sysfs", "getpriority", "setpriority",
	[142] = "sched_setparam", "sched_getparam", "sched_setscheduler", "sched_getscheduler",
	[146] = "sched_get_priority_max", "sched_get_priority_min", "sched_rr_get_interval",
	[149] = "mlock", "munlock", "mlockall", "munlockall", "vhangup", "modify_ldt", "pivot_root",
	[156] = "_sysctl", "prctl", "arch_prctl", "adjtimex", "setrlimit", "chroot", "sync", "acct",
	[164] = "settimeofday", "mount", "umount2", "swapon", "swapoff", "reboot", "sethostname",
	[171] = "setdomainname", "iopl", "ioperm", "create_module", "init_module", "delete_module",
	[177] = "get_kernel_syms", "query_module", "quotactl", "nfsservctl", "getpmsg", "putpmsg",
	[183] = "afs_syscall", "tuxcall", "security", "gettid", "readahead", "setxattr",
	[189] = "lsetxattr", "fsetxattr", "getxattr", "lgetxattr", "fgetxattr", "listxattr",
	[195] = "llistxattr", "flistxattr", "removexattr", "lremovexattr", "fremovexattr", "tkill",
	[201] = "time", "futex", "sched_setaffinity", "sched_getaffinity", "set_thread_area",
	[206] = "io_setup", "io_destroy", "io_getevents", "io_submit", "io_cancel",
	[211] = "get_thread_area", "lookup_dcookie", "epoll_create", "epoll_ctl_old",
	[215] = "epoll_wait_old", "remap_file_pages", "getdents64", "set_tid_address",
	[219] = "restart_syscall", "semtimedop", "fadvise64", "timer_create", "timer_settime",
	[224] = "timer_gettime", "timer_getoverrun", "timer_delete", "clock_settime",
	[228] = "clock_gettime", "clock_getres", "clock_nanosleep", "exit_group", "epoll_wait",
	[233] = "epoll_ctl", "tgkill", "utimes", "vserver", "mbind", "set_mempolicy",
	[239] = "get_mempolicy", "mq_open", "mq_unlink", "mq_timedsend", "mq_timedreceive",
	[244] = "mq_notify", "mq_getsetattr", "kexec_load", "waitid", "add_key", "request_key",
	[250] = "keyctl", "ioprio_set", "ioprio_get", "inotify_init", "inotify_add_watch",
	[255] = "inotify_rm_watch", "migrate_pages", "openat", "mkdirat", "mknodat", "fchownat",
	[261] = "futimesat", "newfstatat", "unlinkat", "renameat", "linkat", "symlinkat",
	[267] = "readlinkat", "fchmodat", "faccessat", "pselect6", "ppoll", "unshare",
	[273] = "set_robust_list", "get_robust_list", "splice", "tee", "sync_file_range",
	[278] = "vmsplice", "move_pages", "utimensat", "epoll_pwait", "signalfd", "timerfd_create",
	[284] = "eventfd", "fallocate", "timerfd_settime", "timerfd_gettime", "accept4",
	[289] = "signalfd4", "eventfd2", "epoll_create1", "dup3", "pipe2", "inotify_init1",
	[295] = "preadv", "pwritev", "rt_tgsigqueueinfo", "perf_event_open", "recvmmsg",
	[300] = "fanotify_init", "fanotify_mark", "prlimit64", "name_to_handle_at",
	[304] = "open_by_handle_at", "clock_adjtime", "syncfs", "sendmmsg", "setns", "getcpu",
	[310] = "process_vm_readv", "process_vm_writev", "kcmp", "finit_module", "sched_setattr",
	[315] = "sched_getattr", "renameat2", "seccomp", "getrandom", "memfd_create",
	[320] = "kexec_file_load", "bpf", "execveat", "userfaultfd", "membarrier", "mlock2",
	[326] = "copy_file_range", "preadv2", "pwritev2", "pkey_mprotect", "pkey_alloc",
	[331] = "pkey_free", "statx", "io_pgetevents", "rseq", "uretprobe", "uprobe",
#else
	[0] = "io_setup", "io_destroy", "io_submit", "io_cancel", "io_getevents", "setxattr",
	[6] = "lsetxattr", "fsetxattr", "getxattr", "lgetxattr", "fgetxattr", "listxattr",
	[12] = "llistxattr", "flistxattr", "removexattr", "lremovexattr", "fremovexattr", "getcwd",
	[18] = "lookup_dcookie", "eventfd2", "epoll_create1", "epoll_ctl", "epoll_pwait", "dup",
	[24] = "dup3", "fcntl", "inotify_init1", "inotify_add_watch", "inotify_rm_watch", "ioctl",
	[30] = "ioprio_set", "ioprio_get", "flock", "mknodat", "mkdirat", "unlinkat", "symlinkat",
	[37] = "linkat", "renameat", "umount2", "mount", "pivot_root", "nfsservctl", "statfs",
	[44] = "fstatfs", "truncate", "ftruncate", "fallocate", "faccessat", "chdir", "fchdir",
	[51] = "chroot", "fchmod", "fchmodat", "fchownat", "fchown", "openat", "close", "vhangup",
	[59] = "pipe2", "quotactl", "getdents64", "lseek", "read", "write", "readv", "writev",
	[67] = "pread64", "pwrite64", "preadv", "pwritev", "sendfile", "pselect6", "ppoll",
	[74] = "signalfd4", "vmsplice", "splice", "tee", "readlinkat", "newfstatat", "fstat",
	[81] = "sync", "fsync", "fdatasync", "sync_file_range", "timerfd_create", "timerfd_settime",
	[87] = "timerfd_gettime", "utimensat", "acct", "capget", "capset", "personality", "exit",
	[94] = "exit_group", "waitid", "set_tid_address", "unshare", "futex", "set_robust_list",
	[100] = "get_robust_list", "nanosleep", "getitimer", "setitimer", "kexec_load",
	[105] = "init_module", "delete_module", "timer_create", "timer_gettime", "timer_getoverrun",
	[110] = "timer_settime", "timer_delete", "clock_settime", "clock_gettime", "clock_getres",
	[115] = "clock_nanosleep", "syslog", "ptrace", "sched_setparam", "sched_setscheduler",
	[120] = "sched_getscheduler", "sched_getparam", "sched_setaffinity", "sched_getaffinity",
	[124] = "sched_yield", "sched_get_priority_max", "sched_get_priority_min",
	[127] = "sched_rr_get_interval", "restart_syscall", "kill", "tkill", "tgkill",
	[132] = "sigaltstack", "rt_sigsuspend", "rt_sigaction", "rt_sigprocmask", "rt_sigpending",
	[137] = "rt_sigtimedwait", "rt_sigqueueinfo", "rt_sigreturn", "setpriority", "getpriority",
	[142] = "reboot", "setregid", "setgid", "setreuid", "setuid", "setresuid", "getresuid",
	[149] = "setresgid", "getresgid", "setfsuid", "setfsgid", "times", "setpgid", "getpgid",
	[156] = "getsid", "setsid", "getgroups", "setgroups", "uname", "sethostname",
	[162] = "setdomainname", "getrlimit", "setrlimit", "getrusage", "umask", "prctl", "getcpu",
	[169] = "gettimeofday", "settimeofday", "adjtimex", "getpid", "getppid", "getuid",
	[175] = "geteuid", "getgid", "getegid", "gettid", "sysinfo", "mq_open", "mq_unlink",
	[182] = "mq_timedsend", "mq_timedreceive", "mq_notify", "mq_getsetattr", "msgget", "msgctl",
	[188] = "msgrcv", "msgsnd", "semget", "semctl", "semtimedop", "semop", "shmget", "shmctl",
	[196] = "shmat", "shmdt", "socket", "socketpair", "bind", "listen", "accept", "connect",
	[204] = "getsockname", "getpeername", "sendto", "recvfrom", "setsockopt", "getsockopt",
	[210] = "shutdown", "sendmsg", "recvmsg", "readahead", "brk", "munmap", "mremap", "add_key",
	[218] = "request_key", "keyctl", "clone", "execve", "mmap", "fadvise64", "swapon",
	[225] = "swapoff", "mprotect", "msync", "mlock", "munlock", "mlockall", "munlockall",
	[232] = "mincore", "madvise", "remap_file_pages", "mbind", "get_mempolicy", "set_mempolicy",
	[238] = "migrate_pages", "move_pages", "rt_tgsigqueueinfo", "perf_event_open", "accept4",
	[243] = "recvmmsg",
	[260] = "wait4", "prlimit64", "fanotify_init", "fanotify_mark", "name_to_handle_at",
	[265] = "open_by_handle_at", "clock_adjtime", "syncfs", "setns", "sendmmsg",
	[270] = "process_vm_readv", "process_vm_writev", "kcmp", "finit_module", "sched_setattr",
	[275] = "sched_getattr", "renameat2", "seccomp", "getrandom", "memfd_create", "bpf",
	[281] = "execveat", "userfaultfd", "membarrier", "mlock2", "copy_file_range", "preadv2",
	[287] = "pwritev2", "pkey_mprotect", "pkey_alloc", "pkey_free", "statx", "io_pgetevents",
	[293] = "rseq", "kexec_file_load",
#endif
	[424] = "pidfd_send_signal", "io_uring_setup", "io_uring_enter", "io_uring_register",
	[428] = "open_tree", "move_mount", "fsopen", "fsconfig", "fsmount", "fspick", "pidfd_open",
	[435] = "clone3", "close_range", "openat2", "pidfd_getfd", "faccessat2", "process_madvise",
	[441] = "epoll_pwait2", "mount_setattr", "quotactl_fd", "landlock_create_ruleset",
	[445] = "landlock_add_rule", "landlock_restrict_self", "memfd_secret", "process_mrelease",
	[449] = "futex_waitv", "set_mempolicy_home_node", "cachestat", "fchmodat2",
	[453] = "map_shadow_stack", "futex_wake", "futex_wait", "futex_requeue", "statmount",
	[458] = "listmount", "lsm_get_self_attr", "lsm_set_self_attr", "lsm_list_modules", "mseal",
	[463] = "setxattrat", "getxattrat", "listxattrat", "removexattrat", "open_tree_attr",
	[468] = "file_getattr", "file_setattr", "listns", "rseq_slice_yield",
};
// clang-format on

/* The kernel's own, which a tracer sees and a program should not. */
#define FIRST_KERNEL_ERRNO 512
static const char *const kernel_errnos[] = {
	"ERESTARTSYS", "ERESTARTNOINTR",	"ERESTARTNOHAND",
	"ENOIOCTLCMD", "ERESTART_RESTARTBLOCK", [524 - FIRST_KERNEL_ERRNO] = "ENOTSUPP",
};

const char *syscall__name(uint64_t number)
{
	return number < SYSCALL_NUMBERS ? names[number] : NULL;
}

int syscall__number(const char *name)
{
	for (int number = 0; number < SYSCALL_NUMBERS; number++) {
		if (names[number] && strcmp(names[number], name) == 0)
			return number;
	}
	return -1;
}

const char *errno__name(unsigned int number, char text[static ERRNO_NAME_SIZE])
{
	const char *name = number - FIRST_KERNEL_ERRNO < ARRAY_SIZE(kernel_errnos)
				   ? kernel_errnos[number - FIRST_KERNEL_ERRNO]
				   : strerrorname_np((int)number);

	if (!name)
		snprintf(text, ERRNO_NAME_SIZE, "%u", number);
	return name ?: text;
}

int errno__number(const char *name)
{
	int64_t given;

	if (!parse__i64(name, &given))
		return given >= -LAST_ERRNO && given <= LAST_ERRNO ? abs((int)given) : 0;
	if (strcmp(name, "EWOULDBLOCK") == 0)
		return EWOULDBLOCK;
	if (strcmp(name, "ENOTSUP") == 0)
		return ENOTSUP;
	for (int number = 1; number <= LAST_ERRNO; number++) {
		if (strcmp(errno__name(number, (char[ERRNO_NAME_SIZE]){}), name) == 0)
			return number;
	}
	return 0;
}
