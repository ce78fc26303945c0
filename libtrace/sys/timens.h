#pragma once

#include <stdint.h>

/* How far this process's monotonic clock is ahead of the kernel's own, which BPF reads. */
int64_t timens__monotonic_offset_ns(void);
