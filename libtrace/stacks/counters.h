/* The events that perf_event_open(2) can sample, by perf's names for them. */
#pragma once

#include <linux/perf_event.h>
#include <stdio.h>

#include "libtrace/cli/cli.h"

#define COUNTER_NAME_SIZE 40

struct counter {
	char name[COUNTER_NAME_SIZE]; /* with any :k or :u; empty when none was chosen */
	uint32_t type;
	uint64_t config;
	bool kernel_only, user_only;
};

extern const struct counter cpu_clock_counter;

/* Such as "cycles", "page-faults:u" or "r01c2". 0 or -EINVAL. */
int counter__parse(const char *text, struct counter *ret_counter);
/* For a struct counter, and for an array of two given as A/B. */
cli_setter counter__set, counter__set_pair;

bool counter__is_clock(const struct counter *counter);
bool counter__is_hardware(const struct counter *counter);

/* Disabled, and with neither a period nor a frequency. */
struct perf_event_attr counter__attributes(const struct counter *counter);
/* For every task on one CPU. A descriptor, or a negative errno. */
int counter__open(const struct perf_event_attr *attributes, int cpu);
/* Whether that errno means that this host cannot sample the event. */
bool counter__is_missing(int err);

/* Prints those that this host can sample. Reports its failure. */
int counters__list(FILE *out);
