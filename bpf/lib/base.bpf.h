/* What every BPF program starts from. */
#pragma once

#include "vmlinux/types.h"

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

#include "bpf/abi/session/recording.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define DEFINE_MAP(name, map_type, key_type, value_type, entries, flags)                           \
	struct {                                                                                   \
		__uint(type, map_type);                                                            \
		__uint(max_entries, entries);                                                      \
		__uint(map_flags, flags);                                                          \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

#define DEFINE_RING(name, bytes)                                                                   \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_RINGBUF);                                                \
		__uint(max_entries, bytes);                                                        \
	} name SEC(".maps")

/* Keeps the compiler from folding away a bound that the verifier needs to see. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

/* For a place that many CPUs read: even a store of the same value takes its line from them all. */
#define STORE_IF_NEW(place, value)                                                                 \
	({                                                                                         \
		volatile typeof(place) *place_ = &(place);                                         \
		typeof(place) value_ = (value);                                                    \
                                                                                                   \
		if (*place_ != value_)                                                             \
			*place_ = value_;                                                          \
	})

/* Set under --btf. */
const volatile bool no_kernel_btf;

/* pointer->a->b, for a pointer whose type the verifier knows whenever the kernel has BTF. */
#define READ_TYPED(pointer, ...)                                                                   \
	(no_kernel_btf ? BPF_CORE_READ(pointer, __VA_ARGS__) : ___arrow((pointer), __VA_ARGS__))

volatile struct recording recording;

/* False while probes are being attached, and again while the last report is written. */
static __always_inline bool is_recording(void)
{
	return recording.start_ns && !recording.end_ns;
}

static __always_inline void *array_at(void *map, u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

/* An index of so many bits. To the verifier, half a pointer is a number, and may be multiplied. */
static __always_inline u32 hash_of_pointer(const void *pointer, int bits)
{
	u32 low_half;

	asm volatile("%0 = %1" : "=w"(low_half) : "w"((u32)(u64)pointer));
	return low_half * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}

static __always_inline u64 read_kernel_word(u64 address)
{
	u64 word;

	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}
