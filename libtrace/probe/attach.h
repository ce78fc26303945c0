/* Attaches the programs of bpf/lib/probe.bpf.h to a plan's sites. */
#pragma once

#include <bpf/libbpf.h>

#include "libtrace/probe/plan.h"

/* All zeroes is nothing attached. */
struct probe_links {
	VEC(int) fds;
	size_t attached; /* points of the start's side */
};

/* Before loading: turns on only the programs that the plan needs. */
int probe_links__choose_programs(const struct probe_plan *plan, const struct bpf_object *object);
/* Points that the kernel refuses are left out with a warning, unless it refuses them all. */
int probe_links__attach(struct probe_links *links, const struct probe_plan *plan,
			const struct bpf_object *object);
/* Gives a SITE_IN_CALLER site one more place. Returns 0, or a negative errno that is not reported.
 */
int probe_links__attach_return(struct probe_links *links, const struct probe_plan *plan,
			       const struct bpf_object *object, struct probe_point point,
			       uint32_t site);
void probe_links__done(struct probe_links *links);
