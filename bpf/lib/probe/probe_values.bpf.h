/* Reads a probe's arguments, wherever user space says that they are, and tests them. */
#pragma once

#include "bpf/abi/unwind/arch.h"
#include "bpf/lib/kern/loss.bpf.h"
#include "bpf/lib/kern/vmap_lock.bpf.h"
#include "bpf/lib/probe/probe_sites.bpf.h"

/* The columns' numbers, or their strings' addresses. */
struct probe_values {
	u64 numbers[PROBE_MAX_COLUMNS];
	u64 unreadable;
};

/* The verifier allows any arithmetic on a pointer that has been through a helper. */
static __always_inline u64 address_of(const void *pointer)
{
	u64 address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

static __always_inline bool is_kernel_address(u64 address)
{
	return (s64)address < 0;
}

static __always_inline long read_text(void *text, u64 size, u64 address)
{
	if (is_kernel_address(address))
		return bpf_probe_read_kernel_str(text, size, (void *)address);
	if (probe_config.vmap_lock && vmap_lock_is_held(probe_config.vmap_lock))
		return -1;
	return bpf_probe_read_user_str(text, size, (void *)address);
}

/* An array need not end in a NUL, so no more of it is read than fits before one. */
static __always_inline long read_fetched_text(void *text, u32 size, u64 address,
					      const struct probe_fetch *fetch)
{
	u64 limit = fetch->array_size ? fetch->array_size + 1 : size;

	OPAQUE(limit);
	if (limit > size)
		limit = size;
	OPAQUE(limit);
	return read_text(text, limit, address);
}

static __always_inline long read_number(u64 *value, u64 size, u64 address)
{
	size = ((size - 1) & 7) + 1;
	*value = 0;
	return is_kernel_address(address) ? bpf_probe_read_kernel(value, size, (void *)address)
					  : bpf_probe_read_user(value, size, (void *)address);
}

static __always_inline u64 operand_address(u64 context, const struct probe_fetch *fetch)
{
	u64 base = 0, index = 0;

	if (!fetch->lacks_base)
		bpf_probe_read_kernel(&base, sizeof(base), (void *)(context + fetch->offset));
#if ARCH_X86_64
	if (fetch->is_thread_local)
		base += BPF_CORE_READ(current_task_untyped(), thread.fsbase);
#endif
	if (fetch->scale)
		bpf_probe_read_kernel(&index, sizeof(index),
				      (void *)(context + fetch->index_offset));
#if !ARCH_X86_64
	if (fetch->has_narrow_index)
		index = fetch->has_signed_index ? (u64)(s32)index : (u32)index;
#endif
	return base + index * fetch->scale + fetch->displacement;
}

static __always_inline u64 task_value(enum probe_source source)
{
	struct task_struct *task = current_task_untyped();

	if (source == SOURCE_TGID)
		return task_tgid_of(task, false);
	if (source == SOURCE_TID)
		return task_tid_of(task, false);
	return source == SOURCE_CPU ? bpf_get_smp_processor_id() : (u64)&task->comm;
}

/* 0, or a negative errno if the memory is not there: a probe cannot page it in. */
static __noinline long probe_read(u64 context, const struct probe_fetch *fetch, u64 *value)
{
	u64 address = context + fetch->offset;

	if (fetch->source >= SOURCE_TGID) {
		*value = task_value(fetch->source);
		return 0;
	}
	if (fetch->source == SOURCE_ARRAY) {
		*value = address;
		return 0;
	}
	if (fetch->source == SOURCE_UNREADABLE)
		return -1;
	if (fetch->source == SOURCE_MEMORY || fetch->source == SOURCE_ADDRESS)
		address = operand_address(context, fetch);

	long err = 0;
	u32 spare_bits = (64 - 8 * fetch->size) & 63;

	if (fetch->source == SOURCE_CONSTANT)
		*value = fetch->displacement;
	else if (fetch->source == SOURCE_ADDRESS)
		*value = address;
	else
		err = read_number(value, fetch->size, address);
	if (fetch->source == SOURCE_DYNAMIC)
		*value = context + (*value & 0xffff);
	else if (fetch->is_signed)
		*value = (s64)(*value << spare_bits) >> spare_bits;
	else
		*value = *value << spare_bits >> spare_bits |
			 (PROBE_NARROW_FLOAT & -(u64)(fetch->is_float & spare_bits >> 5));
	return err;
}

/* Returns an enum probe_order, with any difference as ORDER_GREATER; or 0 if it is unreadable. */
static __noinline u32 order_of_text(u64 address, const struct probe_fetch *fetch,
				    const volatile struct probe_test *test)
{
	u64 text[PROBE_TEST_TEXT_SIZE / 8] = {}, difference = 0;

	if (!address)
		return ORDER_GREATER;
	if (read_fetched_text(text, sizeof(text), address, fetch) < 0)
		return 0;
	for (u32 i = 0; i < PROBE_TEST_TEXT_SIZE / 8; i++)
		difference |= text[i] ^ test->text[i];
	return difference ? ORDER_GREATER : ORDER_EQUAL;
}

static __always_inline u32 order_of_number(u64 value, u64 operand, bool is_signed)
{
	u64 flip = (u64)is_signed << 63;

	if (value == operand)
		return ORDER_EQUAL;
	return (value ^ flip) < (operand ^ flip) ? ORDER_LESS : ORDER_GREATER;
}

/* Whether the test holds. As in C, a NaN passes only != */
static __always_inline bool float_passes(u64 bits, const struct probe_fetch *fetch, u32 orders)
{
	s64 infinity = fetch->size == 4 ? 0x7f80000000000000 : 0x7ff0000000000000;
	s64 rank = probe_float_rank(bits, fetch->size);

	if (rank > infinity || rank < -infinity)
		return orders == (ORDER_LESS | ORDER_GREATER);
	return orders & order_of_number(rank, fetch->float_operand, true);
}

static __noinline bool probe_passes(u64 context, const struct probe_site *site)
{
	bool unreadable = false;

	for (u32 i = 0; i < PROBE_MAX_TESTS && i < probe_config.test_count; i++) {
		const volatile struct probe_test *test = &probe_config.tests[i];
		const struct probe_fetch *fetch = &site->tests[i];
		u32 order;
		u64 value = 0;

		if (fetch->source == SOURCE_NONE)
			continue;
		if (probe_read(context, fetch, &value))
			order = 0;
		else if (test->is_text)
			order = order_of_text(value, fetch, test);
		else if (fetch->is_float)
			order = float_passes(value, fetch, test->orders) ? test->orders
									 : ~test->orders;
		else
			order = order_of_number(value, test->number, fetch->is_signed);
		if (order && !(order & test->orders))
			return false;
		unreadable |= !order;
	}
	if (unreadable)
		loss_add(LOSS_UNREADABLE, 1);
	return !unreadable;
}

/* Fills in the columns that this site has, and leaves the rest. */
static __noinline void probe_read_columns(u64 context, const struct probe_site *site,
					  struct probe_values *values)
{
	for (u32 i = 0; i < PROBE_MAX_COLUMNS && i < probe_config.column_count; i++) {
		const struct probe_fetch *fetch = &site->columns[i];
		u64 value = 0;

		if (fetch->source == SOURCE_NONE)
			continue;
		/* With no branch on the result, which would double the verifier's paths. */
		u64 failed = (u64)probe_read(context, fetch, &value) >> 63;

		values->unreadable |= failed << i;
		values->numbers[i] = value;
	}
}
