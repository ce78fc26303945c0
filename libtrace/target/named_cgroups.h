/* Keeps the kernel's set of a container's, pod's or unit's cgroups true as they come and go. */
#pragma once

#include "libtrace/target/target_name.h"

/* All zeroes is one that has not started. */
struct named_cgroups {
	struct target_name name;
	struct services *services;
	uint64_t changes; /* to the set, that the kernel did not make in time itself */
	uint64_t told_ns;
	uint64_t ended_ns, told_ended_ns; /* of the last cgroup to end */
	bool has_started, was_full;
};

/* The services must be watching. Reports its failure. */
int named_cgroups__start(struct named_cgroups *named, const struct target_options *options,
			 struct services *services, struct loop *loop);
/* For the end of a run, whose silence would otherwise pass for an idle target. */
void named_cgroups__tell_if_gone(struct named_cgroups *named);
void named_cgroups__done(struct named_cgroups *named);
