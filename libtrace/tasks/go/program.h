/* A file that holds Go's runtime, and the stacks of its goroutines. Processes share one. */
#pragma once

#include "libtrace/tasks/go/layout.h"
#include "libtrace/tasks/task_tally.h"

struct go_reason {
	bool is_read;
	bool is_counted; /* a goroutine that parks for it adds to its count of switches */
	const struct frame *frame;
};

struct go_program {
	const struct elf_file *elf;
	struct gopclntab *table;
	struct go_layout layout;
	struct frame_module module;
	bool wants_lines;

	/* What is known, as long as the tally's generation lasts. */
	struct task_tally *tally;
	uint32_t generation;
	struct table places;
	VEC(const struct frame *) frames; /* of the places */
	struct go_reason reasons[256];
	const struct frame *runnable, *in_syscall;
};

/* The file must outlive it. NULL, with the cause in ret_problem, if that cannot be read. */
struct go_program *go_program__new(const struct elf_file *elf, const char *path,
				   const char *release, struct task_tally *tally, bool wants_lines,
				   const char **ret_problem);
void go_program__free(struct go_program *program);
DEFINE_OWNED(go_program, go_program__free)

/* Comes before the next two, in each sample. */
void go_program__refresh(struct go_program *program);
const struct go_reason *go_program__reason(struct go_program *program, uint8_t number);

/* A goroutine that is not running, with a copy of its stack from sp on. */
struct go_context {
	uint64_t bias; /* of the process's addresses from the file's */
	uint64_t pc, lr;
	const char *stack;
	size_t size;
};

/* Adds its frames. Returns whether they are whole, and all the runtime's own. */
bool go_program__walk(struct go_program *program, const struct go_context *context,
		      struct stack_draft *stack);
