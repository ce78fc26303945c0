/* Runs a BPF program at samples of a timer or an event, on each CPU, even one that comes later. */
#pragma once

#include "libtrace/stacks/counters.h"
#include "libtrace/session/session.h"

#define SAMPLER_ALL_CPUS (-1)
#define SAMPLER_DEFAULT_HZ 49

/* With no period and no frequency, it takes every software event, or else the default rate. */
struct sampler_options {
	struct counter counter; /* the CPU clock, unless one is chosen */
	int64_t frequency_hz;
	int64_t period; /* events, or nanoseconds of the clock */
	int64_t cpu;
};

/* A part of the session, whose start reports any failure. */
void sampler__new(struct session *session, const struct bpf_program *program,
		  const struct sampler_options *options);

/* A copy with the counter, and either the period or the frequency, filled in. */
struct sampler_options sampler_options__settle(const struct sampler_options *options);
/* Of the clock. */
uint64_t sampler_options__period_ns(const struct sampler_options *options);
