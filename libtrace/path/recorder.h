/* The user-space half of the flight recorder, bpf/whyslow.bpf.c. */
#pragma once

#include "libtrace/path/span.h"
#include "libtrace/sched/waits.h"

struct recorder_bpf {
	struct stacks_bpf stacks;
	struct waits_bpf waits;
	struct recorder_config *config;
	struct call_kinds *call_kinds;
	struct bpf_map *slots, *cpus;
	struct bpf_program *on_leave, *on_sample, *on_receive, *on_send, *on_syscall;
	struct iterator_bpf snapshot, sweep;
	volatile struct wanted_sleeper *wanted;
	struct bpf_program *x86_hooks[6];
};
#define HANDLER_HOOKS(s, tracepoint) (s)->progs.on_##tracepoint, (s)->progs.after_##tracepoint
#define RECORDER_BPF(s)                                                                            \
	((struct recorder_bpf){ STACKS_BPF(s),                                                     \
				BLOCKED_WAITS_BPF(s),                                              \
				&(s)->rodata->recorder_config,                                     \
				&(s)->rodata->call_kinds,                                          \
				(s)->maps.recorder_slots,                                          \
				(s)->maps.recorder_cpus,                                           \
				(s)->progs.on_leave,                                               \
				(s)->progs.on_sample,                                              \
				(s)->progs.on_receive,                                             \
				(s)->progs.on_send,                                                \
				(s)->progs.on_syscall,                                             \
				ITERATOR_BPF(s, snapshot_threads),                                 \
				ITERATOR_BPF(s, sweep_sleeper),                                    \
				&(s)->bss->wanted_sleeper,                                         \
				{ HANDLER_HOOKS(s, irq_work), HANDLER_HOOKS(s, call_function),     \
				  HANDLER_HOOKS(s, call_function_single) } })

struct recorder_options {
	struct stack_options stacks;
	uint64_t slower_ns;
	int64_t megabytes, frequency_hz; /* 0 for what suits the host and slower_ns */
	bool by_syscalls, stacks_at_switch_out;
	bool keeps_all; /* for one span as long as the run */
};

struct recorder;

/* A part, with those that it needs. Make it before those that read it. */
struct recorder *recorder__new(struct session *session, struct recorder_bpf bpf,
			       const struct recorder_options *options);

/*
 * Fills in the path and the stacks of a span that has its trigger. They last until the next call,
 * and no longer than the callback. Reports its failure.
 */
int recorder__explain(struct recorder *recorder, struct span *span);
