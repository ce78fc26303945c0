/*
 * An event for each exec. Arguments are read from the new program's stack: before the kernel has
 * copied them, they may lie in pages that a BPF program cannot read.
 */
#include "bpf/abi/calls/execsnoop.h"
#include "bpf/lib/events/caller_events.bpf.h"

#define MAX_FAILED_ARGUMENTS 512

const volatile struct execsnoop_config config;

/* The verifier adds the greatest offset to the greatest size. */
struct exec_scratch {
	char bytes[sizeof(struct exec_event) + 2L * EXEC_TEXT_BYTES];
};

/* One for each program, since one can preempt the other. */
enum {
	WORKED,
	FAILED,
	OUTCOMES
};
DEFINE_MAP(exec_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct exec_scratch, OUTCOMES, 0);

/* Which argument is the path, or -1 if the call is no exec. */
static __always_inline int path_argument(int number, bool is_32_bit)
{
	if (number == (is_32_bit ? 11 : BY_ARCH(59, 221)))
		return 0;
	return number == (is_32_bit ? BY_ARCH(358, 387) : BY_ARCH(322, 281)) ? 1 : -1;
}

static __always_inline bool may_be_exec(int number)
{
	return path_argument(number, false) >= 0 || path_argument(number, true) >= 0;
}

static __always_inline bool exec_begin(struct exec_event *event, int result)
{
	struct task_struct *task = current_task_untyped();

	event->stack = event_stack_claim((u64)task);
	if (!caller_event_begin(&event->head, config.uid_plus_one))
		return false;
	event->parent_tgid = task_parent_tgid(task);
	task_comm(BPF_CORE_READ(task, real_parent, group_leader), event->parent_comm);
	event->uid = caller_uid();
	event->cpu = bpf_get_smp_processor_id();
	event->result = result;
	return !config.parent_tgid || event->parent_tgid == config.parent_tgid;
}

static __always_inline u64 within_text(u64 size)
{
	OPAQUE(size);
	return size < EXEC_TEXT_BYTES ? size : EXEC_TEXT_BYTES;
}

static __always_inline void exec_send(struct exec_event *event)
{
	event_send(event, sizeof(*event) + within_text(event->text_size));
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_tid, struct linux_binprm *program)
{
	struct exec_event *event = array_at(&exec_scratch, WORKED);

	if (!event || !exec_begin(event, 0))
		return 0;

	struct mm_struct___arguments *mm = (void *)BPF_CORE_READ(task, mm);
	const char *path = BPF_CORE_READ(program, filename);
	u64 start = BPF_CORE_READ(mm, arg_start), size = BPF_CORE_READ(mm, arg_end) - start;
	long path_size = bpf_probe_read_kernel_str(event->text, EXEC_TEXT_BYTES, path);
	u64 used = within_text(path_size > 0 ? path_size : 0), room = EXEC_TEXT_BYTES - used;
	u64 taken = within_text(size < room ? size : room);

	if (bpf_probe_read_user(event->text + used, taken, (void *)start))
		taken = 0;
	event->text_size = used + taken;
	event->is_cut = taken < size;
	event->is_script = BPF_CORE_READ(program, interp) != path;
	exec_send(event);
	return 0;
}

/* Returns whether all of the string was added. */
__noinline int failure_add_text(u64 address)
{
	struct exec_event *event = array_at(&exec_scratch, FAILED);

	if (!event)
		return false;

	u64 used = within_text(event->text_size), room = within_text(EXEC_TEXT_BYTES - used);
	long size = bpf_probe_read_user_str(event->text + used, room, (void *)address);

	if (size <= 0)
		return false;
	event->text_size += size - ((u64)size == room);
	return (u64)size < room;
}

/* Returns whether there may be more. */
__noinline int failure_add_argument(u64 slot, u32 is_32_bit)
{
	struct exec_event *event = array_at(&exec_scratch, FAILED);
	u64 address = 0;

	if (!event || bpf_probe_read_user(&address, is_32_bit ? 4 : 8, (void *)slot))
		return false;
	event->is_cut = address;
	return address && failure_add_text(address);
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_failure, const struct pt_regs *regs, long result)
{
	if (!call_errno(result) || !may_be_exec(syscall_number(regs)))
		return 0;

	bool is_32_bit = call_is_32_bit(current_task_untyped(), false);
	int first = path_argument(syscall_number(regs), is_32_bit);
	struct exec_event *event = array_at(&exec_scratch, FAILED);

	if (first < 0 || !event || !exec_begin(event, result))
		return 0;

	struct call_arguments arguments = call_arguments(regs, is_32_bit);
	u64 list = first ? arguments.at[2] : arguments.at[1];

	event->text_size = 0;
	event->is_script = false;
	event->is_cut = true;
	if (failure_add_text(first ? arguments.at[1] : arguments.at[0])) {
		u64 step = is_32_bit ? 4 : 8;

		event->is_cut = list;
		for (u32 i = 0; i < MAX_FAILED_ARGUMENTS; i++) {
			if (!failure_add_argument(list + i * step, is_32_bit))
				break;
		}
	}
	exec_send(event);
	return 0;
}

#ifdef EVENT_STACKS
/* The name that --comm tests is still to come. */
SEC("tp_btf/sys_enter")
int BPF_PROG(on_attempt, const struct pt_regs *regs, long number)
{
	struct task_struct *task = current_task_untyped();

	if (may_be_exec(number) && path_argument(number, call_is_32_bit(task, false)) >= 0 &&
	    filter_accepts_ids(task, false) && filter_accepts_cgroups_of(task, false))
		event_stack_keep(ctx, (u64)task);
	return 0;
}
#endif
