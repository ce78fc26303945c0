/* A named frame, and a stack of them. Strings are raw: each format escapes them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum frame_kind {
	FRAME_NATIVE,
	FRAME_CXX, /* a demangled C++ or Rust name */
	FRAME_KERNEL,
	FRAME_JIT,	   /* compiled at run time; "_[j]" with -a */
	FRAME_INTERPRETED, /* a managed language's frame that an interpreter runs */
	FRAME_MARKER,	   /* not code: "[lost]", "[irq]" and the like */
};

/* A file, or the kernel, that frames lie in. */
struct frame_module {
	const char *name;     /* a base name, "kernel" or a kernel module's name */
	const char *path;     /* as the target sees it */
	const char *build_id; /* in hex, or NULL */
};

struct frame {
	const char *name;		   /* never NULL */
	const struct frame_module *module; /* or NULL */
	const char *file;		   /* with --lines, else NULL */
	uint32_t line;
	enum frame_kind kind;
	bool inlined;	      /* into the next frame towards the root; "_[i]" with -a */
	bool java;	      /* "_[j]" with -a even when interpreted */
	bool unnamed;	      /* the name is "module+0xSTART" or a placeholder */
	uint64_t address;     /* what -A shows */
	uint64_t offset;      /* from the start of the function */
	uint64_t file_offset; /* within the module's file */
};

struct stack {
	uint32_t count;
	bool truncated;		      /* the walk did not reach the root */
	const struct frame *frames[]; /* leaf first */
};
