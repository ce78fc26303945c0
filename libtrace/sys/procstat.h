/* The one line of /proc/PID/stat. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* As proc(5) numbers them. */
enum procstat_field {
	PROCSTAT_STATE = 3,
	PROCSTAT_MAJOR_FAULTS = 12,
	PROCSTAT_USER_TICKS = 14,
	PROCSTAT_KERNEL_TICKS,
	PROCSTAT_START_TICKS = 22,
	PROCSTAT_RESIDENT_PAGES = 24,
	PROCSTAT_FIELDS,
};

struct procstat {
	char comm[16]; /* untrusted */
	char state;
	uint64_t numbers[PROCSTAT_FIELDS];
};

bool procstat__parse(FILE *file, struct procstat *ret_stat);
