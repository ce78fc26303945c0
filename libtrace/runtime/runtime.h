/*
 * What a language runtime supplies in user space. Its steps, which BPF runs too, are in
 * bpf/abi/runtime/, whose list.h names every runtime. What it knows of a file is a struct
 * runtime_build, constant once opened, and of a process a struct runtime_process. Both are plain
 * data, since BPF and guard__call() take copies: runtimes.h releases them.
 */
#pragma once

#include "bpf/abi/runtime/runtime.h"
#include "libtrace/runtime/peek.h"
#include "libtrace/sym/module.h"

#define RUNTIME_TEXT_BYTES 512
#define MAX_LOOP_PARTS 4
#define MAX_RUNTIME_PLACES 16
#define MAX_JIT_LINES 2048

struct offset_range {
	uint64_t start, end;
};

/* A file that holds a runtime. */
struct runtime_build {
	struct runtime_file file;
	struct offset_range loop[MAX_LOOP_PARTS]; /* the code that a chain's frames replace */
	struct offset_range hidden;	     /* code that the loop calls, and that goes with it */
	uint64_t places[MAX_RUNTIME_PLACES]; /* of variables, from the globals; the runtime's own */
	char problem[RUNTIME_TEXT_BYTES];    /* why this build cannot be read, or empty */
	bool wants_lines;	/* set before open_file(), which passes it on to the steps */
	bool starts_coroutines; /* it is only an add-on, in which each has its first native frame */
};

/* Its frames stay native. A warning says "... because FILE " and this, if a stack is in the file.
 */
void runtime_build__refuse(struct runtime_build *build, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* The same for a release, such as "8.6.0", outside those that are known, such as "7.4 to 8.5". */
void runtime_build__refuse_release(struct runtime_build *build, const char *release,
				   const char *known);

/* Names of functions, each ending in NUL. Those of one frame come innermost first. */
struct jit_names {
	uint32_t count, size;
	char text[16384];
	uint32_t lines[MAX_JIT_LINES]; /* by name; zeroes at first */
};

/* For the name that was added last, which must have the form "FUNCTION (FILE)". */
static inline void jit_names__set_line(struct jit_names *names, uint32_t line)
{
	if (names->count - 1 < MAX_JIT_LINES)
		names->lines[names->count - 1] = line;
}

struct runtime {
	enum runtime_kind kind;
	const char *name;
	bool is_java;
	bool has_trampolines; /* anonymous code that calls its loop is no frame of the program */
	bool has_coroutines;  /* whose stacks begin in its file, with no mark of a root */
	/* Whether a file of this name is worth opening before any stack has entered it. */
	bool (*is_file_name)(const char *name);
	/* Whether a readable module holds this runtime. It sees every file, so it must be quick. */
	bool (*open_file)(struct module *module, struct runtime_build *build);

	/*
	 * For names that a step has copied. The text is "FUNCTION (FILE)", or with no line just the
	 * function. False for a frame that is no part of the program.
	 */
	bool (*format_name)(const struct runtime_name *name, char text[RUNTIME_TEXT_BYTES]);
	/* Comes before, under guard__call(), for a new name that has `code`. That may have been
	 * freed. */
	void (*finish_name)(struct peek *peek, const struct runtime_file *file,
			    struct runtime_name *name);

	/*
	 * For a JIT. Both run under guard__call(). What a process's memory says holds for that
	 * process alone. The first returns 0, -EAGAIN while the runtime is starting, -ENOENT
	 * if it has no JIT, or -EINVAL; and with that it may give a reason.
	 */
	int (*open_process)(struct peek *peek, const struct runtime_build *build, uint64_t globals,
			    struct runtime_process *process, char ret_reason[RUNTIME_TEXT_BYTES]);
	/* Adds to the names, or leaves them as they are if the frame's code has been freed. */
	void (*name_frame)(struct peek *peek, const struct runtime_process *process,
			   const struct jit_frame *frame, struct jit_names *names);
	/*
	 * For one that names stepped frames: its steps, under guard__call(), for a stack that is
	 * older than the heap. Never NAMING_MORE. Its name_frame() only adds what was inlined.
	 */
	enum naming_step (*copy_name)(struct peek *peek, const struct runtime_process *process,
				      const struct stepped_frame *frame, struct runtime_name *name);
};

#define DECLARE_RUNTIME(name) extern const struct runtime name##_runtime;
EACH_RUNTIME(DECLARE_RUNTIME)
