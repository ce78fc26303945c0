/* Tasks, their ids and their cgroups. A "___suffix" type is another release's layout. */
#pragma once

#include "vmlinux/types.h"

#define PF_EXITING 0x00000004
#define PF_IO_WORKER 0x00000010
#define PF_MEMALLOC 0x00000800
#define PF_FROZEN 0x00010000 /* before Linux 6.1; later a mark of some kernel threads */
#define PF_KTHREAD 0x00200000

#define SIGNAL_GROUP_EXIT 0x00000004

#define TASK_INTERRUPTIBLE 0x0001
#define TASK_UNINTERRUPTIBLE 0x0002
#define TASK_STOPPED 0x0004
#define TASK_TRACED 0x0008
#define TASK_DEAD 0x0080
#define TASK_WAKING 0x0200
#define TASK_NOLOAD 0x0400
#define TASK_FROZEN 0x8000

struct ns_common {
	unsigned int inum;
} RELOCATED;

struct xarray {
	void *xa_head;
} RELOCATED;

struct idr {
	struct xarray idr_rt;
} RELOCATED;

struct list_head {
	struct list_head *next, *prev;
} RELOCATED;

struct hlist_node {
	struct hlist_node *next;
} RELOCATED;

struct hlist_head {
	struct hlist_node *first;
} RELOCATED;

struct pid_namespace {
	struct idr idr;
	struct ns_common ns;
} RELOCATED;

struct upid {
	int nr;
	struct pid_namespace *ns;
} RELOCATED;

struct pid {
	unsigned int level;
	struct hlist_head tasks[1]; /* by the kind of id, a thread's own first */
	struct upid numbers[1];
} RELOCATED;

struct kernfs_node {
	const char *name;
	u64 id;
} RELOCATED;

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
} RELOCATED;

struct cgroup_root {
	int hierarchy_id;
} RELOCATED;

struct cgroup {
	struct cgroup_root *root;
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
} RELOCATED;

struct css_set {
	struct cgroup *dfl_cgrp;
	struct list_head cgrp_links;
} RELOCATED;

struct cgrp_cset_link {
	struct cgroup *cgrp;
	struct list_head cgrp_link;
} RELOCATED;

struct mnt_namespace {
	struct ns_common ns;
} RELOCATED;

struct nsproxy {
	struct mnt_namespace *mnt_ns;
} RELOCATED;

struct signal_struct {
	struct {
		int counter;
	} live;
	int nr_threads;
	int group_exit_code;
	unsigned int flags;
} RELOCATED;

struct rq {
	struct task_struct *curr;
	int cpu;
	u64 clock;
	u64 clock_task;
	u64 clock_pelt;
	unsigned long lost_idle_time;
} RELOCATED;

struct task_group {
	struct cfs_rq **cfs_rq; /* by CPU; on later kernels a per-CPU pointer instead */
} RELOCATED;

struct cfs_rq {
	struct rq *rq;
	struct task_group *tg;
	int throttle_count;
	/* A kernel has at least one of these pairs. */
	u64 throttled_clock_self, throttled_clock_self_time;
	u64 throttled_clock_pelt, throttled_clock_pelt_time;
	u64 throttled_clock_task, throttled_clock_task_time;
} RELOCATED;

struct sched_entity {
	struct cfs_rq *cfs_rq;
	u64 sum_exec_runtime;
	unsigned char sched_delayed;
} RELOCATED;

struct sched_info {
	unsigned long pcount;
	u64 run_delay;
	u64 last_arrival;
	u64 last_queued;
} RELOCATED;

struct cpu_context {
	unsigned long fp;
} RELOCATED;

struct thread_struct {
	unsigned long sp; /* x86 */
	unsigned long fsbase;
	struct cpu_context cpu_context; /* arm64 */
	struct {
		unsigned long tp_value;
	} uw;
} RELOCATED;

struct restart_block {
	struct {
		u32 *uaddr;
		u32 flags;
	} futex;
} RELOCATED;

struct task_struct {
	struct sched_entity se;
	struct sched_info sched_info;
	struct thread_struct thread;
	struct restart_block restart_block;
	unsigned int __state;
	unsigned int flags;
	int on_cpu;
	int on_rq;
	int prio;
	int pid;
	int tgid;
	int exit_state;
	int exit_code;
	unsigned int in_execve : 1;
	unsigned int in_iowait : 1;
	unsigned int in_memstall : 1;
	unsigned int frozen : 1;
	u64 utime, stime;
	struct mutex *blocked_on;
	char comm[16];
	void *stack;
	u64 start_time;
	u64 self_exec_id;
	unsigned long nvcsw;
	unsigned long nivcsw;
	struct task_struct *group_leader;
	struct task_struct *real_parent;
	struct pid *thread_pid;
	struct hlist_node pid_links[1];
	struct signal_struct *signal;
	struct css_set *cgroups;
	struct mm_struct *mm;
	struct fs_struct *fs;
	struct files_struct *files;
	struct nsproxy *nsproxy;
} RELOCATED;

struct task_struct___before_5_14 {
	long state;
} RELOCATED;

struct task_struct___byte_on_cpu {
	u8 on_cpu;
} RELOCATED;
