/* The names of the kernel's functions, its modules' and BPF programs', from kallsyms. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libtrace/base/owned.h"
#include "libtrace/profile/frame.h"

#define KALLSYMS_PATH "/proc/kallsyms"

struct kernel_symbols;

/*
 * Never NULL. Reading kallsyms takes the kernel a long time. Where it can be asked for single
 * symbols, the file is read only if that leaves a doubt. Elsewhere it is read in a thread, with all
 * signals blocked, which the calls below wait for. Strings live until kernel_symbols__free().
 */
struct kernel_symbols *kernel_symbols__new(const char *path);
void kernel_symbols__free(struct kernel_symbols *symbols);
DEFINE_OWNED(kernel_symbols, kernel_symbols__free)

/*
 * Names an instruction; for a return address, pass one less. An address in no known function
 * gives an unnamed "[unknown]" frame.
 */
void kernel_symbols__resolve(struct kernel_symbols *symbols, uint64_t address, struct frame *out);

/*
 * Says that code may have been loaded since the file was read: call it before each report. The
 * file is then read once more, and only if an address outside the kernel's own image comes up.
 */
void kernel_symbols__expire(struct kernel_symbols *symbols);

struct kernel_function {
	const char *name;    /* in full, such as "finish_task_switch.isra.0" */
	const char *module;  /* or NULL */
	uint64_t start, end; /* both 0 when addresses are hidden */
};

/*
 * Finds the functions of that name, with or without a compiler's suffix; ".cold" parts are not
 * entry points and are left out. Stores up to max of them, and returns how many it stored.
 */
size_t kernel_symbols__find(struct kernel_symbols *symbols, const char *name,
			    struct kernel_function *out, size_t max);

/* The same, and quicker, for a name that only one of the kernel's source files defines. */
size_t kernel_symbols__find_unique(struct kernel_symbols *symbols, const char *name,
				   struct kernel_function *out, size_t max);

/* Whether the function is part of how a tracepoint or trampoline runs a BPF program. */
bool kernel_symbol__is_tracer(const char *name);
/* Whether the frame above the function is an interrupted instruction, and no return address. */
bool kernel_symbol__interrupts_caller(const char *name);

/* NULL, or one line for the user on why kernel frames have no names, and what to do. */
const char *kernel_symbols__problem(struct kernel_symbols *symbols);
