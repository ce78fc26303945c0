/* The frames and stacks at which tasks were seen waiting, and the time under each. */
#pragma once

#include "bpf/abi/types.h"
#include "libtrace/base/pool.h"
#include "libtrace/profile/frame.h"
#include "libtrace/stacks/allowance.h"

#define TASK_MAX_FRAMES 512

/* The leaf of a task that could run. */
#define REASON_RUNNABLE "runnable"

struct task_owner {
	uint64_t service;
	uint64_t tgid;
	char comm[COMM_SIZE];
};

struct task_record {
	struct task_owner owner;
	const struct stack *stack;
};

struct task_tally {
	struct pool kept;     /* names, frames and stacks */
	struct table records; /* struct task_record to nanoseconds */
	uint64_t lost_ns;
	struct allowance allowance;
	/* When this changes, every frame and stack has been freed. */
	uint32_t generation;

	struct task_record record; /* the last that was added to */
	uint64_t *record_ns;
	uint64_t sample_ns;
};

/* A stack that is being put together, leaf first. */
struct stack_draft {
	uint32_t count;
	bool is_truncated, found_no_room;
	const struct frame *frames[TASK_MAX_FRAMES];
};

/* What stands for a stack that found no room. */
extern const struct stack lost_task_stack;

void task_tally__init(struct task_tally *tally);
void task_tally__done(struct task_tally *tally);

/* Both give a lasting copy, with its strings, or NULL if there is no room. */
const struct frame *task_tally__frame(struct task_tally *tally, const struct frame *frame);
const struct frame *task_tally__reason(struct task_tally *tally, const char *reason);

/* The frame may be NULL, for one that found no room. */
void stack_draft__begin(struct stack_draft *stack, const struct frame *reason);
void stack_draft__push(struct stack_draft *stack, const struct frame *frame);
/* A lasting copy, or lost_task_stack. */
const struct stack *task_tally__stack(struct task_tally *tally, const struct stack_draft *stack);

/* Each task that is added from now on is that owner's, and has waited so long. */
void task_tally__begin_sample(struct task_tally *tally, const struct task_owner *owner,
			      uint64_t ns);
void task_tally__add(struct task_tally *tally, const struct stack *stack);

/* Forgets the times; and the stacks too, if most of them are out of use. */
void task_tally__reset(struct task_tally *tally);
