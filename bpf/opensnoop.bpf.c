/*
 * An event for each open. All is read as the call returns: the registers still hold its arguments,
 * and the kernel has just paged the name in.
 */
#include "bpf/abi/calls/opensnoop.h"
#include "bpf/lib/events/caller_events.bpf.h"
#include "bpf/lib/kern/path.bpf.h"

#define AT_FDCWD (-100)
#define O_ACCMODE 03
#define CREAT_FLAGS 01101
#define RESOLVE_IN_ROOT 0x10
#define NAME_BYTES 256
#define MAX_DIRECTORIES 96

const volatile struct opensnoop_config config;

struct open_scratch {
	struct path_walk walk;
	char event[sizeof(struct open_event) + OPEN_TEXT_BYTES];
};

DEFINE_MAP(open_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct open_scratch, 1, 0);

enum open_call {
	NO_OPEN,
	OPEN,
	CREAT,
	OPENAT,
	OPENAT2
};

/* As openat2's struct open_how, and then its other arguments. */
struct open_request {
	u64 flags, mode, resolve;
	u64 name;
	int directory;
};

static __always_inline enum open_call open_call_of(int number, bool is_32_bit)
{
	if (number == (is_32_bit ? BY_ARCH(295, 322) : BY_ARCH(257, 56)))
		return OPENAT;
	if (number == 437)
		return OPENAT2;
	if (is_32_bit)
		return number == 5 ? OPEN : number == 8 ? CREAT : NO_OPEN;
	return BY_ARCH(number == 2 ? OPEN : number == 85 ? CREAT : NO_OPEN, NO_OPEN);
}

static __always_inline void read_request(enum open_call call, struct call_arguments given,
					 struct open_request *request)
{
	if (call == OPEN)
		*request =
			(struct open_request){ given.at[1], given.at[2], 0, given.at[0], AT_FDCWD };
	else if (call == CREAT)
		*request =
			(struct open_request){ CREAT_FLAGS, given.at[1], 0, given.at[0], AT_FDCWD };
	else
		*request = (struct open_request){ given.at[2], given.at[3], 0, given.at[1],
						  (int)given.at[0] };
	if (call == OPENAT2)
		bpf_probe_read_user(request, 3 * sizeof(u64), (void *)given.at[2]);
}

static __always_inline bool has_wanted_flags(u32 flags)
{
	return !(config.flags | config.access_modes) ||
	       (flags & config.flags) | (1U << (flags & O_ACCMODE) & config.access_modes);
}

/* Returns an enum path_step. */
__noinline int open_add_directory(void)
{
	struct open_scratch *scratch = array_at(&open_scratch, 0);
	const void *name = NULL;

	if (!scratch)
		return PATH_IS_BROKEN;

	struct open_event *event = (void *)scratch->event;
	enum path_step step = path_walk_step(&scratch->walk, &name);
	u64 used = event->text_size;

	if (!name || step != PATH_GOES_ON)
		return step;
	OPAQUE(used);
	if (used > OPEN_TEXT_BYTES - NAME_BYTES)
		return PATH_IS_BROKEN;

	long size = bpf_probe_read_kernel_str(event->text + used, NAME_BYTES, name);

	if (size <= 0)
		return PATH_IS_BROKEN;
	event->text_size += size;
	return step;
}

/* Returns an enum open_start. */
__noinline int open_find_directory(int fd)
{
	struct open_scratch *scratch = array_at(&open_scratch, 0);
	struct task_struct *task = current_task_untyped();

	if (!scratch)
		return OPEN_IN_UNKNOWN;
	if (fd == AT_FDCWD) {
		struct fs_struct___directories *fs = (void *)BPF_CORE_READ(task, fs);

		path_walk_start(&scratch->walk, &fs->pwd);
	} else {
		struct fdtable *table = BPF_CORE_READ(task, files, fdt);
		u64 slot = (u64)BPF_CORE_READ(table, fd) + (u32)fd * sizeof(void *);
		struct file *file = (void *)read_kernel_word(slot);

		if ((u32)fd >= BPF_CORE_READ(table, max_fds) || !file)
			return OPEN_IN_UNKNOWN;
		path_walk_start(&scratch->walk, &file->f_path);
	}
	for (int i = 0; i < MAX_DIRECTORIES; i++) {
		enum path_step step = open_add_directory();

		if (step != PATH_GOES_ON)
			return step == PATH_IS_WHOLE ? OPEN_IN_DIRECTORY : OPEN_IN_UNKNOWN;
	}
	return OPEN_IN_UNKNOWN;
}

/* Returns whether the event is wanted. Not inlined, so that its frame is gone before a walk. */
static __noinline bool open_describe(struct open_event *event, const struct pt_regs *regs,
				     enum open_call call, bool is_32_bit)
{
	struct open_request request;

	if (!caller_event_begin(&event->head, config.uid_plus_one))
		return false;
	read_request(call, call_arguments(regs, is_32_bit), &request);
	if (!has_wanted_flags(request.flags))
		return false;

	long size = bpf_probe_read_user_str(event->text, OPEN_NAME_BYTES, (void *)request.name);

	event->uid = caller_uid();
	event->flags = request.flags;
	event->mode = request.mode;
	event->text_size = event->name_size = size > 0 ? size : 0;
	event->start = OPEN_AS_NAMED;
	if (size > 1 && (event->text[0] != '/' || request.resolve & RESOLVE_IN_ROOT))
		event->start = open_find_directory(request.directory);
	return true;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_return, const struct pt_regs *regs, long result)
{
	int number = syscall_number(regs);

	if ((!open_call_of(number, false) && !open_call_of(number, true)) ||
	    (config.only_failed && result >= 0))
		return 0;

	bool is_32_bit = call_is_32_bit(current_task_untyped(), false);
	enum open_call call = open_call_of(number, is_32_bit);
	struct open_scratch *scratch = call ? array_at(&open_scratch, 0) : NULL;

	if (!scratch)
		return 0;

	struct open_event *event = (void *)scratch->event;

	if (!open_describe(event, regs, call, is_32_bit))
		return 0;
	event->result = result;
	event_stack_take(ctx, &event->stack);

	u64 size = event->text_size;

	OPAQUE(size);
	if (size <= OPEN_TEXT_BYTES)
		event_send(event, sizeof(*event) + size);
	return 0;
}
