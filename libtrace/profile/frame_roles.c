#include "libtrace/profile/frame_roles.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/cli/word_list.h"

// clang-format off
static const char *const scheduler[] = {
	"__schedule", "schedule", "finish_task_switch*", "context_switch", "__switch_to*",
	"schedule_timeout", "schedule_hrtimeout_range*", "schedule_preempt_disabled", NULL,
};

static const char *const kernel_entry[] = {
	"entry_SYSCALL_64*", "do_syscall_64", "x64_sys_call", "ret_from_fork*",
	"el0t_64_sync*", "el0_sync*", "el0_svc*", "do_el0_svc", "invoke_syscall*", NULL,
};

static const char *const trap_entry[] = {
	"asm_exc_*", "asm_sysvec_*", "asm_common_interrupt", "el0t_64_irq*", "el0_irq*", NULL,
};

static const char *const waking[] = {
	"try_to_wake_up", "default_wake_function", "autoremove_wake_function", "wake_up_process",
	"wake_up_state", "wake_up_q", "__wake_up*", NULL,
};

static const char *const primitive[] = {
	"futex_*", "__futex_*", "do_futex", "__*_sys_futex", "*pthread_cond_*wait*", "uv_cond_wait",
	"poll", "do_sys_poll", "__*_sys_poll", "__*_sys_ppoll",
	"select", "core_sys_select", "do_select", "do_pselect*", "__*_sys_pselect6",
	"__new_sem_wait*", "do_futex_wait*", "PosixSemaphore::wait", "*PlatformMonitor::wait",
	"Monitor::wait_without_safepoint_check", "__pthread_clockjoin_ex",
	/* Between the postmaster and its select, where PostgreSQL is stripped. */
	"postgres+0x*", NULL,
};

static const char *const stub[] = { "*syscall_cancel*", "libc.so.6+0x*", "libpthread*+0x*", NULL };

/* Without the prefixes that glibc gives them. */
static const char *const library_wait[] = {
	"read", "readv", "pread", "pread64", "write", "writev", "pwrite", "pwrite64", "fsync",
	"fdatasync", "recv", "recvfrom", "recvmsg", "send", "sendto", "sendmsg", "connect", "poll",
	"ppoll", "select", "pselect", "epoll_wait", "epoll_pwait", "epoll_pwait2", "accept", "accept4",
	"sleep", "usleep", "nanosleep", "clock_nanosleep", "pause", "sigsuspend", "sigwait",
	"sigtimedwait", "wait4", "waitpid", "waitid", "syscall", "flock", "semop", "semtimedop",
	"sem_*wait*", "lll_lock_*", "pthread_mutex_*lock*",
	"pthread_rwlock_*lock*", "pthread_*join*", "pthread_cond_*", "IO_*", "fgets", "fread",
	"open", "open64", "openat", "openat64", "close", "std::condition_variable::*", "*Unsafe?park",
	"*Parker::park", "*PlatformEvent::park", "Unsafe_Park", "JavaThread::sleep*", "JVM_Sleep*",
	"java?util?concurrent?locks?*", "java?lang?Thread?sleep*", "java?lang?Object?wait*",
	"runtime.futex*", "runtime.note*sleep*", "runtime.gopark*", "*syscall.*Syscall*", NULL,
};

static const char *const accepts[] = { "accept", "accept4", NULL };

/* poll, select and read are absent: a client waits in them for its reply. */
static const char *const awaits_work[] = {
	"ep_poll", "do_epoll_wait", "epoll_wait", "epoll_pwait", "epoll_pwait2",
	"inet_csk_accept", "unix_accept", "__*_sys_accept", "__*_sys_accept4", "do_sigtimedwait",
	"*ThreadPoolExecutor?getTask*", "*ForkJoinPool?awaitWork*", "*QueuedThreadPool*idleJobPoll*",
	"*Reference?waitForReferencePendingList*", "*ReferenceQueue?remove*", "CompileQueue::get*",
	"runtime.stopm", "runtime.netpoll", "runtime.sysmon", "runtime.templateThread",
	"net.(?TCPListener).Accept", "net.(?UnixListener).Accept",
	"node::*TaskQueue<*>::*BlockingPop*", "node::inspector::*StartIoThreadMain*",
	"tokio::*::worker::Context::park*", NULL,
};

static const char *const work_loop[] = {
	"worker_thread", "rescuer_thread", "kthread_worker_fn", "smpboot_thread_fn", "kthreadd",
	"irq_thread", "kswapd", "kswapd_try_to_sleep", "kcompactd", "khugepaged", "kjournald2",
	"rcu_gp_kthread", "rcu_gp_fqs_loop", "oom_reaper", "kauditd_thread",
	"bioProcessBackgroundJobs", "background_thread_entry", "ngx_thread_pool_cycle",
	"ap_queue_pop_something", "PostmasterMain", "ServerLoop", "handle_connections_sockets",
	"handle_manager", "node::*PlatformWorkerThread*",
	"GangWorker::loop", "G1Concurrent*Thread::run_service", "G1ServiceThread::sleep_before_next_cycle",
	"*Thread::monitor_deflation_thread_entry", "*Thread::notification_thread_entry",
	"ServiceThread::service_thread_entry", "os::signal_wait", "NMethodSweeper::sweeper_loop",
	"WatcherThread::sleep", "VMThread::wait_for_operation", "CallJavaMainInNewThread", NULL,
};

static const char *const held_up[] = {
	"*page_fault", "do_mem_abort", "io_schedule*", "preempt_schedule*", "__cond_resched",
	"irqentry_exit*", "*exit_to_user_mode*", "do_notify_resume", "__mutex_lock*", "rwsem_down_*",
	/* PostgreSQL waits for locks, replicas and slow clients in epoll too. */
	"PortalRun", "ProcSleep", "ProcWaitForSignal", "LockAcquire*", "ConditionVariable*Sleep",
	"SyncRepWaitForLSN", "secure_write", "CheckpointWriteDelay", "vacuum_delay_point", NULL,
};
// clang-format on

static bool is_among(const char *const *patterns, const char *name)
{
	while (*patterns && !word__matches(*patterns, name))
		patterns++;
	return *patterns;
}

unsigned int frame_roles__of(const char *name)
{
	if (is_among(scheduler, name))
		return ROLE_PRIMITIVE | ROLE_ASLEEP;
	if (is_among(kernel_entry, name))
		return ROLE_PRIMITIVE | ROLE_IN_KERNEL;
	if (is_among(stub, name))
		return ROLE_PRIMITIVE | ROLE_STUB;
	if (is_among(accepts, name))
		return ROLE_ACCEPTS;
	return is_among(held_up, name)	     ? ROLE_HELD_UP
	       : is_among(awaits_work, name) ? ROLE_AWAITS_WORK
	       : is_among(work_loop, name)   ? ROLE_WORK_LOOP
	       : is_among(primitive, name)   ? ROLE_PRIMITIVE
					     : 0;
}

bool frame_roles__is_constant(const char *name)
{
	return is_among(scheduler, name) || is_among(waking, name) || is_among(kernel_entry, name);
}

bool frame_roles__is_way_to_sleep(const char *name)
{
	static const char *const prefixes[] = { "GI_", "libc_" };
	const char *bare = name + strspn(name, "_");

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (text__starts_with(bare, prefixes[i]))
			bare += strlen(prefixes[i]);
		bare += strspn(bare, "_");
	}
	return frame_roles__is_constant(name) || is_among(primitive, name) ||
	       is_among(stub, name) || is_among(library_wait, bare);
}

bool frame_roles__enters_kernel(const char *name)
{
	return is_among(kernel_entry, name) || is_among(trap_entry, name);
}

char *frame_roles__without_line(const char *name)
{
	const char *open = strrchr(name, '('), *colon = strrchr(name, ':');
	bool has_line = open && open > name && open[-1] == ' ' && colon && colon > open &&
			strcmp(colon + 1 + strspn(colon + 1, "0123456789"), ")") == 0;

	return has_line ? mem__printf("%.*s", (int)(open - 1 - name), name) : mem__strdup(name);
}
