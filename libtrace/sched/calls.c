#include "libtrace/sched/calls.h"

#include <sys/syscall.h>

/* Newer than the oldest supported headers, and the same on every architecture. */
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif
#ifndef SYS_futex_wait
#define SYS_futex_wait 455
#endif

const struct call_kinds native_call_kinds = { {
#ifdef SYS_poll
	[SYS_poll] = CALL_IDLE,
	[SYS_select] = CALL_IDLE,
	[SYS_epoll_wait] = CALL_IDLE,
	[SYS_pause] = CALL_IDLE,
#endif
	[SYS_ppoll] = CALL_IDLE,
	[SYS_pselect6] = CALL_IDLE,
	[SYS_epoll_pwait] = CALL_IDLE,
	[SYS_nanosleep] = CALL_IDLE,
	[SYS_clock_nanosleep] = CALL_IDLE,
	[SYS_rt_sigsuspend] = CALL_IDLE,
	[SYS_rt_sigtimedwait] = CALL_IDLE,
	[SYS_wait4] = CALL_IDLE,
	[SYS_waitid] = CALL_IDLE,
	[SYS_syslog] = CALL_IDLE,
	[SYS_io_uring_enter] = CALL_IDLE,
	[SYS_epoll_pwait2] = CALL_IDLE,

	[SYS_futex] = CALL_LOCK,
	[SYS_futex_waitv] = CALL_LOCK,
	[SYS_futex_wait] = CALL_LOCK,
	[SYS_flock] = CALL_LOCK,
	[SYS_fcntl] = CALL_LOCK,
	[SYS_semop] = CALL_LOCK,
	[SYS_semtimedop] = CALL_LOCK,

	[SYS_accept] = CALL_NETWORK,
	[SYS_accept4] = CALL_NETWORK,
	[SYS_connect] = CALL_NETWORK,
	[SYS_recvfrom] = CALL_NETWORK,
	[SYS_recvmsg] = CALL_NETWORK,
	[SYS_recvmmsg] = CALL_NETWORK,
	[SYS_sendto] = CALL_NETWORK,
	[SYS_sendmsg] = CALL_NETWORK,
	[SYS_sendmmsg] = CALL_NETWORK,
	[SYS_sendfile] = CALL_NETWORK,
	[SYS_splice] = CALL_NETWORK,
	[SYS_tee] = CALL_NETWORK,
	[SYS_vmsplice] = CALL_NETWORK,
	[SYS_msgrcv] = CALL_NETWORK,
	[SYS_msgsnd] = CALL_NETWORK,
	[SYS_mq_timedreceive] = CALL_NETWORK,
	[SYS_mq_timedsend] = CALL_NETWORK,

	[SYS_fsync] = CALL_STORAGE,
	[SYS_fdatasync] = CALL_STORAGE,
	[SYS_sync] = CALL_STORAGE,
	[SYS_syncfs] = CALL_STORAGE,
	[SYS_msync] = CALL_STORAGE,
	[SYS_sync_file_range] = CALL_STORAGE,
	[SYS_io_getevents] = CALL_STORAGE,
	[SYS_io_pgetevents] = CALL_STORAGE,

	[SYS_read] = CALL_DESCRIPTOR,
	[SYS_readv] = CALL_DESCRIPTOR,
	[SYS_pread64] = CALL_DESCRIPTOR,
	[SYS_preadv] = CALL_DESCRIPTOR,
	[SYS_preadv2] = CALL_DESCRIPTOR,
	[SYS_write] = CALL_DESCRIPTOR,
	[SYS_writev] = CALL_DESCRIPTOR,
	[SYS_pwrite64] = CALL_DESCRIPTOR,
	[SYS_pwritev] = CALL_DESCRIPTOR,
	[SYS_pwritev2] = CALL_DESCRIPTOR,
	[SYS_getdents64] = CALL_DESCRIPTOR,
	[SYS_copy_file_range] = CALL_DESCRIPTOR,
	[SYS_fallocate] = CALL_DESCRIPTOR,
	[SYS_ftruncate] = CALL_DESCRIPTOR,

	[SYS_restart_syscall] = CALL_RESTARTED,
} };
