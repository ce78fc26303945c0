/* Tells from a process's files, by their contents, whether it has goroutines or asyncio tasks. */
#pragma once

#include "libtrace/tasks/asyncio/asyncio.h"
#include "libtrace/tasks/go/goroutines.h"

struct task_options {
	bool shows_runtime; /* Go's own goroutines */
	bool wants_lines;
};

/* What one process has. It may have both, and more than one Go library. All zeroes is nothing. */
struct task_sources {
	VEC(struct go_instance {
		struct go_file *file;
		uint64_t bias;
		struct goroutines *goroutines;
	}) go;
	bool has_python; /* a release that can be read, though it may not have loaded asyncio */
	bool has_asyncio;
	struct asyncio_process asyncio;

	char *problem;		/* why a runtime cannot be read, as in "runs ..."; or NULL */
	bool problem_is_common; /* an older Python, which may well have no tasks */
};

struct task_runtimes;

/* The tally gets what is sampled. */
struct task_runtimes *task_runtimes__new(struct task_tally *tally, struct task_options options);
void task_runtimes__free(struct task_runtimes *runtimes);

/* Adds what is new to the sources. False if that failed, and is worth another try. */
bool task_runtimes__examine(struct task_runtimes *runtimes, uint32_t tgid, uint32_t tid,
			    struct task_sources *sources);
/* Between two calls, a file that holds no runtime is opened only once. */
void task_runtimes__forget_files(struct task_runtimes *runtimes);
/* Leaves them all zeroes. */
void task_runtimes__release(struct task_runtimes *runtimes, struct task_sources *sources);

/* Returns 0, or an error of goroutines__sample(). */
int task_runtimes__sample(struct task_runtimes *runtimes, struct task_sources *sources,
			  uint32_t tid);

static inline bool task_sources__exist(const struct task_sources *sources)
{
	return sources->go.count || sources->has_asyncio;
}
