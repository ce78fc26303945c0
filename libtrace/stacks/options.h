/* The options that every stack tool shares. */
#pragma once

#include "bpf/abi/stacks/stacks.h"
#include "libtrace/cli/cli.h"
#include "libtrace/profile/stack_profile.h"
#include "libtrace/sym/symbol_options.h"

#define DEFAULT_MAX_STACKS 1000000
#define DEFAULT_MAX_RECORDS 2000000

enum stack_halves {
	STACKS_BOTH,
	STACKS_USER,
	STACKS_KERNEL,
};

enum unwind_method {
	UNWIND_AUTO,
	UNWIND_FRAME_POINTERS,
};

/* A limit of 0 means its default. */
struct stack_options {
	enum stack_halves halves;
	enum unwind_method unwind;
	int64_t max_stacks, max_records, max_depth;
	struct stack_style style;
	struct symbol_options symbols;
	bool walks_others; /* the tool also takes stacks of tasks outside its target */
};

extern const char *const unwind_method_names[];

#define OPTS_STACK(options)                                                                        \
	CLI_HEADING("Stacks"),                                                                     \
		CLI_CHOICE('U', "user-stacks-only", &(options)->halves, STACKS_USER,               \
			   "leave out kernel frames"),                                             \
		CLI_CHOICE('K', "kernel-stacks-only", &(options)->halves, STACKS_KERNEL,           \
			   "leave out user frames"),                                               \
		CLI_FLAG('d', "delimited", &(options)->style.delimited,                            \
			 "put a marker between user and kernel frames"),                           \
		CLI_FLAG('a', "annotations", &(options)->style.annotations,                        \
			 "mark folded frames: _[k] kernel, _[j] JIT, _[i] inlined"),               \
		CLI_WORD(0, "unwind", "auto|fp", &(options)->unwind, unwind_method_names,          \
			 "fp follows frame pointers only (auto)"),                                 \
		OPTS_SYMBOLS(&(options)->symbols),                                                 \
		CLI_RANGE(0, "perf-max-stack-depth", "N", &(options)->max_depth, 1, INT32_MAX,     \
			  "user frames per stack (512, which is the most)"),                       \
		CLI_RANGE(0, "stack-storage-size", "N", &(options)->max_stacks, 1, INT32_MAX,      \
			  "distinct stacks kept (1000000)"),                                       \
		CLI_RANGE(0, "hash-storage-size", "N", &(options)->max_records, 1, INT32_MAX,      \
			  "distinct pairs of thread and stack kept (2000000)")
#define OPT_OFFSETS(options)                                                                       \
	CLI_FLAG('s', "offset", &(options)->style.offsets, "show offsets within functions")

struct stack_config stack_options__config(const struct stack_options *options);

/* As in BCC's banners: "user + kernel", "user" or "kernel". */
const char *stack_options__describe(const struct stack_options *options);
