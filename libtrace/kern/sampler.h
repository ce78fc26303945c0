/* Runs a BPF program on a timer on each CPU, including those that come online during the run. */
#pragma once

#include "libtrace/kern/session.h"

#define SAMPLER_ALL_CPUS (-1)

struct sampler_options {
	int64_t frequency_hz; /* used when the period is 0 */
	int64_t period;	      /* nanoseconds of CPU time */
	int64_t cpu;
};

struct sampler;

/* Comes before session__start(), which then reports any failure. */
struct sampler *sampler__new(struct session *session, const struct bpf_program *program,
			     const struct sampler_options *options);
void sampler__free(struct sampler *sampler);
DEFINE_OWNED(sampler, sampler__free)

uint64_t sampler_options__period_ns(const struct sampler_options *options);
