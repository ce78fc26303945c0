/*
 * Turns the target options into the BPF filter's settings, and follows the targets until the last
 * has exited. Each function reports its failure.
 */
#pragma once

#include "libtrace/sys/loop.h"
#include "libtrace/target/filter_bpf.h"
#include "libtrace/target/targets.h"

struct filter;

/* Fails if a process, thread or cgroup does not exist, and must be freed even then. */
int filter__new(const struct target_options *options, uint32_t command_tgid, struct loop *loop,
		struct filter **ret_filter);
void filter__free(struct filter *filter);

/* Before the object is loaded, and after. */
void filter__configure(const struct filter *filter, struct filter_bpf bpf);
int filter__fill(struct filter *filter, struct filter_bpf bpf);

bool filter__targets_have_exited(const struct filter *filter);
