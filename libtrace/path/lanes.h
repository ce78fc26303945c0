/* Reads the flight recorder's memory while the kernel goes on writing to it. */
#pragma once

#include "bpf/abi/path/records.h"
#include "libtrace/path/excerpt.h"

struct lanes {
	struct recorder_config config;
	size_t cpu_count;
	bool has_early_stacks; /* taken as a wait begins, which may be long before a span */
	uint64_t copy_limit;   /* so many of each lane's newest records are copied; 0 for all */
	const volatile union slot *slots;
	const volatile struct recorder_cpu *cpus;
};

/* Shares a CPU's bytes among its lanes. */
void lanes__lay_out(struct recorder_config *config, size_t cpu_bytes);

/*
 * Adds the records from from_ns on. `read`, unless NULL, has a count for each lane of each CPU, and
 * makes the next call leave out what this one saw. Returns the time before which some may have
 * been overwritten, or 0.
 */
uint64_t lanes__copy(const struct lanes *lanes, uint64_t from_ns, uint64_t *read,
		     struct excerpt *excerpt);

/*
 * Sets copy_limit so that `fits` accepts about as many records as lanes__copy() would add. Returns
 * whether that leaves any out.
 */
bool lanes__limit_copy(struct lanes *lanes, uint64_t from_ns, const uint64_t *read,
		       bool (*fits)(size_t records));

/* Shows each record of one lane, on every CPU. */
void lanes__visit(const struct lanes *lanes, enum lane lane,
		  void (*visit)(void *context, const struct record *record), void *context);
/* The least time that the lane covers on any CPU where it has wrapped, or 0. */
uint64_t lanes__reach_ns(const struct lanes *lanes, enum lane lane);
