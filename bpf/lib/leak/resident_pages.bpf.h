/*
 * Notes who brings in each page, which needs no probe in the process. A fault gives the address,
 * and the allocation that follows it the size. User space finds out which pages have gone again.
 */
#pragma once

#include "vmlinux/memory.h"

#include "bpf/lib/leak/owners.bpf.h"

static __always_inline bool tracks_pages(void)
{
	return block_state.over_budget_ns && is_recording();
}

/* It changes as a fault ends. */
static __always_inline u64 fault_number(void)
{
	struct task_struct___faults *task = (void *)current_task_untyped();

	return BPF_CORE_READ(task, min_flt) + BPF_CORE_READ(task, maj_flt);
}

SEC("perf_event")
int resident_on_fault(struct bpf_perf_event_data *ctx)
{
	if (!tracks_pages() || !filter_accepts_current())
		return 0;

	struct thread_state *thread = thread_state_get(thread_current());

	if (thread) {
		thread->fault_address = ctx->addr;
		thread->fault_number = fault_number();
	}
	return 0;
}

/*
 * A copy after a fork, or a move to another node, replaces a page and is not zeroed. Huge pages are
 * zeroed later, as all are on the arm64 kernels that also lack bpf_task_pt_regs().
 */
static __always_inline bool may_be_fresh(u32 order, u32 flags)
{
	return order || flags & GFP_ZERO || (ARCH_ARM64 && !kernel_has_task_pt_regs());
}

/* The address of the fault that these pages are for, or 0. */
static __noinline u64 resident_claim_fault(void)
{
	struct thread_state *thread = thread_state_find(thread_current());
	u64 address = thread ? thread->fault_address : 0;

	if (!address)
		return 0;
	thread->fault_address = 0;
	return thread->fault_number == fault_number() && owner_enrol(current_address_space())
		       ? address
		       : 0;
}

static __noinline void resident_add(u64 address, u64 size, u32 weight, u64 stack)
{
	struct block block = { size, 0, stack, weight, BLOCK_RESIDENT };

	block_add(current_address_space(), (address & -size) + 1, &block);
}

SEC("raw_tp/mm_page_alloc")
int BPF_PROG(resident_on_pages, void *page, u32 order, u32 flags, int mobility)
{
	if (!tracks_pages() || !page || mobility != MIGRATE_MOVABLE || !may_be_fresh(order, flags))
		return 0;

	u64 address = resident_claim_fault(), size = (u64)block_config.page_size << order;

	if (!address)
		return 0;

	u32 weight = block_draw_within_budget(size);

	resident_add(address, size, weight, weight ? block_take_stack(ctx, false) : 0);
	return 0;
}
