/*
 * Turns the target options into the BPF filter's settings, and follows the targets until the last
 * has exited. Each function reports its failure.
 */
#pragma once

#include <bpf/libbpf.h>

#include "libtrace/sys/loop.h"
#include "libtrace/target/targets.h"

struct filter_bpf {
	struct filter_config *config;
	struct bpf_map *ids;
	struct bpf_program *on_exec, *on_fork, *on_free;
};
#define FILTER_BPF(skel)                                                                           \
	((struct filter_bpf){ &(skel)->rodata->filter_config, (skel)->maps.filter_ids,             \
			      (skel)->progs.filter_on_exec, (skel)->progs.filter_on_fork,          \
			      (skel)->progs.filter_on_free })

struct filter;

/* Fails if a process, thread or cgroup does not exist, and must be freed even then. */
int filter__new(const struct target_options *options, uint32_t command_tgid, struct loop *loop,
		struct filter **ret_filter);
void filter__free(struct filter *filter);

/* Before the object is loaded, and after. */
void filter__configure(const struct filter *filter, struct filter_bpf bpf);
int filter__fill(struct filter *filter, struct filter_bpf bpf);

bool filter__targets_have_exited(const struct filter *filter);
