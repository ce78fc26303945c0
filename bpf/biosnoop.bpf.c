/* An event for each block I/O that ends. */
#include "bpf/abi/block/biosnoop.h"
#include "bpf/lib/events/event_stack.bpf.h"
#include "bpf/lib/events/events.bpf.h"

struct submitter {
	u64 service;
	u32 tgid, tid;
	char comm[COMM_SIZE];
#ifdef EVENT_STACKS
	struct event_stack_ids stack;
#endif
};

#include "bpf/lib/block/block.bpf.h"

const volatile struct biosnoop_config biosnoop_config;

/* Where each disk's last I/O ended, by the address of its name. */
DEFINE_MAP(next_sectors, BPF_MAP_TYPE_HASH, u64, u64, 4096, 0);

static __always_inline void submitter_note(void *ctx, struct submitter *submitter)
{
	struct task_struct *task = current_task_untyped();

	submitter->tgid = task_tgid_of(task, false);
	submitter->tid = task_tid_of(task, false);
	task_comm(task, submitter->comm);
#ifdef EVENT_STACKS
	event_stack_take(ctx, &submitter->stack);
#endif
}

static __always_inline enum io_pattern find_pattern(const struct ended_io *io)
{
	u64 disk = (u64)io->disk_name, next = io->sector + (io->bytes >> SECTOR_SHIFT);
	const u64 *expected = bpf_map_lookup_elem(&next_sectors, &disk);
	enum io_pattern pattern = !expected		    ? PATTERN_UNKNOWN
				  : *expected == io->sector ? PATTERN_SEQUENTIAL
							    : PATTERN_RANDOM;

	bpf_map_update_elem(&next_sectors, &disk, &next, BPF_ANY);
	return pattern;
}

static __always_inline void io_ended(const struct ended_io *io)
{
	const struct submitter *submitter = &io->submitter;
	struct io_event event = {};

	if (biosnoop_config.finds_pattern && io->bytes)
		event.pattern = find_pattern(io);
	if (!io->issue_ns) {
		loss_add(LOSS_UNPAIRED, 1);
		return;
	}
	event.head.time_ns = bpf_ktime_get_ns();
	event.duration_ns =
		event.head.time_ns > io->issue_ns ? event.head.time_ns - io->issue_ns : 0;
	if (event.duration_ns < biosnoop_config.min_ns)
		return;
	event.head.service = submitter->service;
	event.head.tgid = submitter->tgid;
	event.head.tid = submitter->tid;
	__builtin_memcpy(event.head.comm, submitter->comm, COMM_SIZE);
#ifdef EVENT_STACKS
	event.stack = submitter->stack;
#endif
	if (io->created_ns)
		event.queued_ns = io->issue_ns > io->created_ns ? io->issue_ns - io->created_ns : 1;
	event.sector = io->sector;
	event.bytes = io->bytes;
	event.flags = io->flags;
	event.has_failed = io->has_failed;
	bpf_probe_read_kernel_str(event.disk, sizeof(event.disk), io->disk_name);
	event_send(&event, sizeof(event));
}
