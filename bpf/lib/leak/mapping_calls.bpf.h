/* Reports anonymous mappings as system calls make them, so from any library or none. */
#pragma once

#include "bpf/lib/kern/syscall_registers.bpf.h"
#include "bpf/lib/leak/allocator_calls.bpf.h"

#define SYS_MMAP BY_ARCH(9, 222)
#define SYS_MUNMAP BY_ARCH(11, 215)
#define SYS_MREMAP BY_ARCH(25, 216)
#define MAP_FIXED 0x10
#define MAP_ANONYMOUS 0x20
#define MAX_ERRNO 4095

struct mapping_call {
	u64 address, size;
	u64 third; /* mmap's protection, or mremap's new size */
	u64 flags, stack_pointer;
};

/* False for a 32-bit program, whose calls have other numbers. */
static __always_inline bool read_call(const struct pt_regs *regs, struct mapping_call *call)
{
	*call = (struct mapping_call){ SAVED_REGISTER(regs, SYSCALL_FIRST),
				       SAVED_REGISTER(regs, SYSCALL_SECOND),
				       SAVED_REGISTER(regs, SYSCALL_THIRD),
				       SAVED_REGISTER(regs, SYSCALL_FOURTH),
				       SAVED_REGISTER(regs, SYSCALL_STACK) };
	return syscall_is_native((u64)regs);
}

static __always_inline u64 in_whole_pages(u64 size)
{
	return (size + block_config.page_size - 1) & -(u64)block_config.page_size;
}

/* Returns the weight of the new mapping, 0 if the call only ends old ones, or -1 to ignore it. */
static __noinline int mapping_weigh(const struct pt_regs *regs, u32 number)
{
	u64 address_space = current_address_space();
	bool is_wanted = filter_accepts_current();
	struct mapping_call call;

	if ((!is_wanted && !bpf_map_lookup_elem(&block_owners, &address_space)) ||
	    !read_call(regs, &call))
		return -1;
	budget_charge_call();

	const struct thread_state *thread = thread_state_find(thread_current());
	/* With no access, it is only a reservation. */
	bool is_new = number == SYS_MREMAP ||
		      (number == SYS_MMAP && call.flags & MAP_ANONYMOUS && call.third);

	if (is_new && is_wanted && !(thread && is_inside_call(&thread->call, call.stack_pointer)) &&
	    owner_enrol(address_space))
		return block_draw(number == SYS_MMAP ? call.size : call.third,
				  block_config.sample_every);
	return number != SYS_MMAP || call.flags & MAP_FIXED ? 0 : -1;
}

static __noinline void mapping_send(const struct pt_regs *regs, u64 result, u32 weight, u64 stack)
{
	u32 number = SAVED_REGISTER(regs, SYSCALL_NUMBER);
	struct mapping_call call;

	read_call(regs, &call);
	block_send(&(struct block_event){
		.kind = number == SYS_MREMAP ? BLOCK_REMAPPED : BLOCK_MAPPED,
		.key = { current_address_space(), result },
		.block = { weight ? in_whole_pages(number == SYS_MMAP ? call.size : call.third) : 0,
			   bpf_ktime_get_ns(), stack, weight, BLOCK_MAPPING },
		.old_address = number == SYS_MMAP ? result : call.address,
		.old_size = in_whole_pages(call.size) });
}

/* User space attaches it to sys_exit, and takes it out with the probes. */
SEC("raw_tp")
int BPF_PROG(mapping_on_exit, const struct pt_regs *regs, u64 result)
{
	u32 number = SAVED_REGISTER(regs, SYSCALL_NUMBER);

	if ((number != SYS_MMAP && number != SYS_MUNMAP && number != SYS_MREMAP) ||
	    result >= (u64)-MAX_ERRNO || !tracks_calls())
		return 0;

	int weight = mapping_weigh(regs, number);

	if (weight >= 0)
		mapping_send(regs, result, weight, weight ? block_take_stack(ctx, false) : 0);
	return 0;
}
