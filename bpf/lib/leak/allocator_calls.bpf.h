/*
 * Follows malloc, free and their kin. An allocation's size and stack are taken at its entry, and
 * its address at the exit that has the same stack pointer.
 */
#pragma once

#include "bpf/lib/leak/call_budget.bpf.h"
#include "bpf/lib/leak/owners.bpf.h"
#include "bpf/lib/probe/probe_sites.bpf.h"

#define MAX_CALL_NS 1000000000

static __always_inline u64 return_address_at(u64 frame)
{
	u64 address = 0;

	if (ARCH_X86_64)
		bpf_probe_read_user(&address, sizeof(address), (void *)frame);
	return address;
}

/* What the allocator asks of itself, or of the kernel, is not the program's. A call can end unseen.
 */
static __always_inline bool is_inside_call(const struct allocator_call *call, u64 stack_pointer)
{
	return call->frame && stack_pointer <= call->frame &&
	       return_address_at(call->frame) == call->return_address &&
	       bpf_ktime_get_ns() - call->start_ns < MAX_CALL_NS;
}

static __always_inline u64 requested_size(u32 function, u64 first, u64 second, u64 third)
{
	if (function == CALL_MALLOC)
		return first;
	if (function == CALL_CALLOC)
		return first * second;
	return function == CALL_POSIX_MEMALIGN ? third : second;
}

/* Returns whether the call needs its stack. */
static __noinline bool call_begin(struct pt_regs *regs, u32 site, u32 function)
{
	u64 first = PT_REGS_PARM1(regs), second = PT_REGS_PARM2(regs), third = PT_REGS_PARM3(regs);
	u64 frame = PT_REGS_SP(regs);

	OPAQUE(first);
	OPAQUE(second);
	OPAQUE(third);

	struct thread_state *thread = thread_state_get(thread_current());

	if (!thread) {
		if (function == CALL_REALLOC)
			block_remove(current_address_space(), first, NULL);
		return false;
	}

	struct allocator_call *call = &thread->call;

	if (call->site != site && is_inside_call(call, frame))
		return false;
	if (call->frame && call->block.weight)
		loss_add(LOSS_UNPAIRED, 1);
	*call = (struct allocator_call){ frame,
					 return_address_at(frame),
					 bpf_ktime_get_ns(),
					 first,
					 site,
					 function,
					 .block.size =
						 requested_size(function, first, second, third) };
	/* By its return, another thread may have been given the old address. */
	if (function == CALL_REALLOC)
		block_remove(current_address_space(), first, &call->old_block);
	call->block.born_ns = call->old_block.born_ns;
	if (filter_accepts_current() && owner_enrol(current_address_space()))
		call->block.weight = block_draw(call->block.size, block_config.sample_every);
	return call->block.weight;
}

static __noinline void call_end(u64 frame, u64 address)
{
	struct thread_state *thread = thread_state_find(thread_current());

	if (!thread || thread->call.frame != frame)
		return;

	struct allocator_call *call = &thread->call;

	call->frame = 0;
	if (call->function == CALL_POSIX_MEMALIGN &&
	    ((u32)address || bpf_probe_read_user(&address, sizeof(address), (void *)call->pointer)))
		return;
	if (address)
		block_add(current_address_space(), address, &call->block);
	else if (call->block.size && call->old_block.weight) /* realloc has failed */
		block_add(current_address_space(), call->pointer, &call->old_block);
}

static __noinline bool allocator_handle(struct pt_regs *regs)
{
	u32 index = site_of_registers(regs);
	const struct probe_site *site = own_site(index);
	u64 first = PT_REGS_PARM1(regs), result = PT_REGS_RC(regs);

	OPAQUE(first);
	OPAQUE(result);
	if (!site)
		return false;
	if (site->tag <= CALL_FREE)
		budget_charge_call();
	if (!tracks_calls())
		return false;
	if (site->tag < CALL_FREE)
		return call_begin(regs, index, site->tag);
	if (site->tag == CALL_FREE) {
		/* Any thread may free a block, whichever ones the target is narrowed to. */
		block_remove(current_address_space(), first, NULL);
	} else {
		call_end(PT_REGS_SP(regs), site->tag == EXIT_JUMP ? first : result);
	}
	return false;
}

/* The walk needs nearly all of a program's stack, so it runs under none of the above. */
static __always_inline int allocator_fire(struct pt_regs *regs)
{
	if (!allocator_handle(regs))
		return 0;

	u64 stack = block_take_stack(regs, false);
	struct thread_state *thread = thread_state_find(thread_current());

	if (thread) {
		thread->call.block.stack = stack;
		budget_charge_walk(thread);
	}
	return 0;
}

SEC("kprobe")
int allocator_perf(struct pt_regs *ctx)
{
	return allocator_fire(ctx);
}

SEC("uprobe")
int allocator_uprobes(struct pt_regs *ctx)
{
	return allocator_fire(ctx);
}
