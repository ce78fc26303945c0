/* What a terminal is told at a run's end about the quality of its stacks and names. */
#pragma once

#include "libtrace/base/table.h"
#include "libtrace/profile/stack_profile.h"
#include "libtrace/stacks/code_maps.h"
#include "libtrace/sym/perf_map.h"
#include "libtrace/target/targets.h"

struct stack_summary {
	bool is_wanted;
	uint64_t total, whole;
	/* Each frame counts with the weight of its stack. */
	double frames, unnamed;
	struct table unnamed_by_module;
	/* Of the modules that have been forgotten, the worst. */
	double gone_unnamed;
	char *gone_advice;
};

void stack_summary__init(struct stack_summary *summary);
void stack_summary__done(struct stack_summary *summary);

/* Weight with no tasks is what found no room. */
void stack_summary__add(struct stack_summary *summary, const struct task_stacks *tasks, size_t hops,
			uint64_t weight);
void stack_summary__print(const struct stack_summary *summary, const struct target_options *targets,
			  const struct perf_maps *perf_maps, struct modules *modules);
/* Comes before a module is freed. */
void stack_summary__forget(struct stack_summary *summary, struct modules *modules,
			   const struct frame_module *module);
