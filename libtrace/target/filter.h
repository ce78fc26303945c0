/*
 * Turns the target options into the BPF filter's settings, and follows the targets until the last
 * has exited. Each function reports its failure.
 */
#pragma once

#include "libtrace/sys/loop.h"
#include "libtrace/target/filter_bpf.h"
#include "libtrace/target/services.h"
#include "libtrace/target/targets.h"

struct filter;

/* Whether the services must be watching, with a target, before filter__new(). */
bool filter__needs_services(const struct target_options *options);
/* Fails if a process, thread, cgroup or name does not exist, and must be freed even then. */
int filter__new(const struct target_options *options, uint32_t command_tgid, struct loop *loop,
		struct services *services, struct filter **ret_filter);
void filter__free(struct filter *filter);

/* When an object is opened, and once it is loaded. */
int filter__configure(const struct filter *filter, struct filter_bpf bpf);
int filter__fill(struct filter *filter, struct filter_bpf bpf);
/* Once every object is attached. */
int filter__add_descendants(struct filter *filter);

/* As session__target_changes(). */
uint64_t filter__changes(const struct filter *filter);
void filter__tell_if_name_is_gone(struct filter *filter);
bool filter__targets_have_exited(const struct filter *filter);
