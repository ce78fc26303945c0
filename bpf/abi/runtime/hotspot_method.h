/* Tells one Java method from another that has had its address. Define runtime_read() first. */
#pragma once

#include "bpf/abi/runtime/hotspot_site.h"

/* An interpreted frame's detail is a fingerprint, above 0 or the bytecode's index plus one. */
#define HOTSPOT_BYTECODE_BITS 16
#define HOTSPOT_BYTECODE_MASK ((1ULL << HOTSPOT_BYTECODE_BITS) - 1)

/* The addresses of the symbols that name a method. */
ABI_INLINE bool hotspot__find_symbols(const struct hotspot_layout *layout, __u64 method,
				      __u64 *ret_class, __u64 *ret_name, void *memory)
{
	__u64 constant = hotspot__number(memory, method + layout->method_const, 8);
	__u64 pool = hotspot__number(memory, constant + layout->const_pool, 8);
	__u64 index = hotspot__number(memory, constant + layout->const_name, 2);
	__u64 holder = hotspot__number(memory, pool + layout->pool_holder, 8);

	*ret_name = hotspot__number(memory, pool + layout->pool_size + 8 * index, 8);
	*ret_class = hotspot__number(memory, holder + layout->class_name, 8);
	return index && *ret_name && *ret_class;
}

/* 32 bits that never change, of which 16 are random. Returns 0 if they cannot be read. */
ABI_INLINE __u64 hotspot__mark(const struct hotspot_process *jvm, __u64 symbol, void *memory)
{
	if (hotspot_range__has(&jvm->archive, symbol))
		return 1;
	return hotspot__number(memory, symbol + jvm->layout.symbol_hash, 4);
}

/*
 * An unloaded method's address is used again, and so are those of its symbols, but not their marks.
 * What is in the archive is never unloaded, and BPF cannot read the many pages of it that the JVM
 * has not touched. Returns 0 for what is no method.
 */
ABI_INLINE __u64 hotspot__fingerprint(const struct hotspot_process *jvm, __u64 method, void *memory)
{
	__u64 class, name, hash = 0;

	if (hotspot_range__has(&jvm->archive, method)) {
		if (!hotspot_range__has(
			    &jvm->archive,
			    hotspot__number(memory, method + jvm->layout.method_const, 8)))
			return 0;
	} else {
		if (!hotspot__find_symbols(&jvm->layout, method, &class, &name, memory))
			return 0;

		__u64 class_mark = hotspot__mark(jvm, class, memory);
		__u64 name_mark = hotspot__mark(jvm, name, memory);

		if (!class_mark || !name_mark)
			return 0;
		hash = hash_word(hash_word(class, name), class_mark << 32 | name_mark);
	}
	return (hash | 1) << HOTSPOT_BYTECODE_BITS & WORD_PAYLOAD_MASK;
}

/*
 * False if the frame that was just stepped over turns out to be none. Until now, an interpreted
 * one's detail is 0 or the address of its bytecode.
 */
ABI_INLINE bool hotspot__identify(const struct hotspot_process *jvm, struct jit_frame *frame,
				  void *memory)
{
	const struct hotspot_layout *layout = &jvm->layout;
	__u64 index = frame->detail;

	if (frame->role != ROLE_INTERPRETED)
		return true;
	frame->detail = hotspot__fingerprint(jvm, frame->address, memory);
	if (!frame->detail || !index)
		return frame->detail;
	index -= hotspot__number(memory, frame->address + layout->method_const, 8) +
		 layout->const_size;
	if (index < HOTSPOT_BYTECODE_MASK)
		frame->detail |= index + 1;
	return true;
}
