/* The target's processes as they come and go, and what is to be said of those that are not read. */
#pragma once

#include "bpf/abi/tasks/taskwait.h"
#include "libtrace/kern/iterator.h"
#include "libtrace/target/targets.h"
#include "libtrace/tasks/task_runtimes.h"

struct task_processes;

struct task_processes *task_processes__new(const struct target_options *targets,
					   struct iterator_bpf lister, struct task_tally *tally,
					   struct task_options options);
void task_processes__free(struct task_processes *processes);

/*
 * Lists them for the first time. Fails if one that was named has a runtime that cannot be read, or
 * if none of those has any. Like the next, it reports its failure.
 */
int task_processes__start(struct task_processes *processes);
int task_processes__list(struct task_processes *processes);

/* Their waits count from then. */
void task_processes__begin(struct task_processes *processes, uint64_t now_ns);
/*
 * Adds each waiting task to the tally, for the time since its process was last sampled. False if
 * one was new, which makes the cost no guide to the next sample's.
 */
bool task_processes__sample(struct task_processes *processes, uint64_t now_ns);

/* After a report: warns of time that it lacks. */
void task_processes__warn(struct task_processes *processes);
/* Before the last. Fails, and reports why, if a target has had only runtimes that cannot be read.
 */
int task_processes__check_end(struct task_processes *processes);
