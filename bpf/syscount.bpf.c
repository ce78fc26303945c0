/* Counts system calls as they return, in a histogram for each call and error. */
/* Only one program records, and the kernel never nests it in itself. */
#define HIST_NEVER_INTERRUPTED

#include "bpf/abi/calls/syscount.h"
#include "bpf/lib/hist/hist.bpf.h"
#include "bpf/lib/kern/syscall.bpf.h"
#include "bpf/lib/target/filter.bpf.h"

struct thread_state {
	u64 entered_ns; /* 0 outside a call that is being timed */
};

#include "bpf/lib/kern/thread_state.bpf.h"

const volatile struct syscount_config config;

static __always_inline bool is_target(struct task_struct *task, bool typed)
{
	return is_recording() && filter_accepts_task(task, typed) && !task_is_tracer(task, typed) &&
	       (!config.parent_tgid || task_parent_tgid(task) == config.parent_tgid);
}

static __always_inline bool is_wanted(u32 call)
{
	return !config.number_plus_one || call + 1 == config.number_plus_one;
}

static __always_inline u32 call_of(u32 number, bool is_32_bit)
{
	return (number < CALL_OUT_OF_RANGE ? number : CALL_OUT_OF_RANGE) |
	       (is_32_bit ? CALL_IS_32_BIT : 0);
}

/* A new task also returns from the call that made it, with 0. */
static __always_inline bool makes_a_task(int number, bool is_32_bit)
{
	if (is_32_bit)
		return number == 2 || number == 120 || number == 190 || number == 435;
	return BY_ARCH(number >= 56 && number <= 58, number == 220) || number == 435;
}

SEC("tp_btf/sys_enter")
int BPF_PROG(on_call, const struct pt_regs *regs, long number)
{
	if (!is_wanted(number) || !is_target(current_task(), current_is_typed()))
		return 0;

	struct thread_state *state = thread_state_create(thread_current(), NULL);

	if (state)
		state->entered_ns = bpf_ktime_get_ns();
	else
		loss_add(LOSS_UNPAIRED, 1);
	return 0;
}

/* 0 if the call's start was not seen. */
static __always_inline u64 take_duration(void)
{
	struct thread_state *state = thread_state_find(thread_current());

	if (!state || !state->entered_ns)
		return 0;

	u64 ns = bpf_ktime_get_ns() - state->entered_ns;

	state->entered_ns = 0;
	return ns ?: 1;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_return, const struct pt_regs *regs, long result)
{
	struct task_struct *task = current_task();
	bool typed = current_is_typed();

	if (!is_target(task, typed)) {
		if (config.is_timed && filter_can_be_left())
			take_duration();
		return 0;
	}

	int number = syscall_number(regs);
	bool is_32_bit = call_is_32_bit(task, typed);
	u32 error = call_errno(result);

	/* rt_sigreturn leaves no number, and the result of whatever the signal interrupted. */
	if (number == -1) {
		number = is_32_bit ? 173 : BY_ARCH(15, 139);
		error = 0;
	}

	u32 call = call_of(number, is_32_bit);
	u64 ns = config.is_timed ? take_duration() : 1;

	if (!ns || !is_wanted(call) || (!result && makes_a_task(number, is_32_bit)) ||
	    (config.only_failed && !error) || (config.error && error != config.error))
		return 0;

	union call_group group = { .call = call, .error = error };
	const void *name = NULL;

	if (config.by_process) {
		group.call = 0;
		group.tgid = task_tgid_of(task, typed);
		name = BPF_CORE_READ(task, group_leader)->comm;
	}
	hist_record(service_key_of(task, typed), group.id, name, ns);
	return 0;
}
