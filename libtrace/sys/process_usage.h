/* What each process has used so far, from /proc/PID/stat and /proc/PID/io. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "libtrace/base/table.h"

enum usage_kind {
	USAGE_CPU_SECONDS,
	USAGE_MAJOR_FAULTS,
	USAGE_RESIDENT_BYTES,
	USAGE_DISK_BYTES, /* NaN for another user's process, without privilege */
	USAGE_KINDS,
};

struct process_usage {
	uint64_t start_ticks;
	uint32_t parent_tgid;
	uint64_t children_faults; /* grows whenever it reaps a child */
	double used[USAGE_KINDS]; /* all but memory include the children that it has reaped */
	char comm[16];		  /* untrusted */
};

/* Fills all but the disk's figure. */
bool process_usage__parse(FILE *stat, struct process_usage *ret_usage);
/* From a uint32_t tgid to a struct process_usage, for every process but this one. */
struct table process_usage__read_all(const char *proc_path);
