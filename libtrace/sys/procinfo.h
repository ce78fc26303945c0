/* What /proc/PID/status and /proc/PID/stat say of a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct procinfo {
	uint32_t real_uid, effective_uid;
	uint32_t tgid;	   /* as this /proc numbers it */
	uint32_t own_tgid; /* what getpid() returns there */
	bool is_nested;	   /* in a PID namespace below ours */
	bool has_exited;   /* and has not been reaped */
	uint64_t start_ns; /* on CLOCK_BOOTTIME, to a clock tick */
};

/* Any of the process's threads will do. Returns 0 or a negative errno. */
int procinfo__read(uint32_t tid, struct procinfo *ret_info);
int procinfo__parse(FILE *status, FILE *stat, struct procinfo *ret_info);
