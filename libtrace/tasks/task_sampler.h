/* Samples the target's goroutines and asyncio tasks, and reports where they waited. */
#pragma once

#include "libtrace/profile/stack_profile.h"
#include "libtrace/session/session.h"
#include "libtrace/tasks/task_processes.h"

struct task_sampler_options {
	struct task_options tasks;
	int64_t frequency_hz; /* 0: 99, or as many as 3% of a CPU allows */
	struct stack_style style;
};

/* A part of the session, whose writers are stack_writers. */
void task_sampler__new(struct session *session, struct iterator_bpf lister,
		       const struct task_sampler_options *options);
