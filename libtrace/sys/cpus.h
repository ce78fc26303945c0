#pragma once

#include <stdint.h>

#define CPUS_POSSIBLE_PATH "/sys/devices/system/cpu/possible"

/* One more than the highest number in a CPU list such as "0-3,8-11", and at least 1. */
int cpus__limit(const char *list_path);

/* kernel.perf_event_max_sample_rate, or UINT64_MAX if that cannot be read. */
uint64_t cpus__max_sample_rate_hz(void);
