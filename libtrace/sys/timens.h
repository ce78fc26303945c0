#pragma once

#include <stdint.h>

/* How far this process's monotonic clock is ahead of the kernel's own, which BPF reads. */
int64_t timens__monotonic_offset_ns(void);
/* What bpf_ktime_get_ns() would give now. */
uint64_t timens__kernel_now_ns(void);
