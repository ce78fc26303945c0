#pragma once

#include <stdint.h>

#define CPUS_POSSIBLE_PATH "/sys/devices/system/cpu/possible"
#define CPUS_PRESENT_PATH "/sys/devices/system/cpu/present"

/* One more than the highest number in a CPU list such as "0-3,8-11", and at least 1. */
int cpus__limit(const char *list_path);

/*
 * How many CPUs, from number 0, are worth memory of their own: twice those present, if so many are
 * possible. A virtual machine may have room for hundreds. Any other must still be served.
 */
int cpus__expected(void);

/* kernel.perf_event_max_sample_rate, or UINT64_MAX if that cannot be read. */
uint64_t cpus__max_sample_rate_hz(void);
