/*
 * What BPF and user space share about language runtimes. These keep their frames in one of two
 * ways. An interpreter links them in a chain, which is walked after the native stack and spliced
 * into it later. A JIT has them on the native stack, and steps them in place of the unwinder.
 */
#pragma once

#include "bpf/abi/runtime/list.h"
#include "bpf/abi/runtime/stepped_frame.h"
#include "bpf/abi/stacks/stacks.h"
#include "bpf/abi/unwind/walk_end.h"

#define RUNTIME_KIND(runtime) RUNTIME_KIND_##runtime
#define RUNTIME_BIT(runtime) | 1U << RUNTIME_KIND(runtime)
#define RUNTIME_LAYOUT(runtime) struct runtime##_layout runtime;
#define RUNTIME_PROCESS(runtime) struct runtime##_process runtime;

/* Sets of kinds, such as stack_config.runtimes. */
#define ALL_RUNTIMES (0 EACH_RUNTIME(RUNTIME_BIT))
#define CHAIN_RUNTIMES (0 EACH_CHAIN_RUNTIME(RUNTIME_BIT))
#define NAMING_RUNTIMES (0 EACH_NAMING_RUNTIME(RUNTIME_BIT))

/* A WORD_RUNTIME holds a role, the number of the runtime's file, and a value. */
enum runtime_role {
	/* In a chain, which follows the native frames. A frame's value is the id of its name. */
	ROLE_CHAIN_FRAME,
	ROLE_CHAIN_OUTERMOST, /* the last frame that one call of the interpreter's loop runs */
	ROLE_CHAIN_BOUNDARY,  /* no frame: says that of the frame before it */
	ROLE_CHAIN_CUT,	      /* no frame: the rest could not be read */
	/* On the native stack. The value is an address, and a WORD_DETAIL follows. */
	ROLE_COMPILED,
	ROLE_INTERPRETED,
	ROLE_STUB,
	ROLE_CHAIN_SKIP, /* no word at all: a step passed over a record that is no call */
};

#define RUNTIME_FILE_SHIFT 48
#define RUNTIME_ROLE_SHIFT 56
#define RUNTIME_VALUE_MASK ((1ULL << RUNTIME_FILE_SHIFT) - 1)
#define WORD_PAYLOAD_MASK ((1ULL << WORD_KIND_SHIFT) - 1)
#define MAX_RUNTIME_FILES 256
#define MAX_RUNTIME_PROCESSES 512
/* How many threads of an interpreter are searched for the running one: this, squared. */
#define RUNTIME_SEARCH_ROUND 64

ABI_INLINE __u64 word__of_runtime(enum runtime_role role, __u32 file, __u64 value)
{
	return (__u64)WORD_RUNTIME << WORD_KIND_SHIFT | (__u64)role << RUNTIME_ROLE_SHIFT |
	       (__u64)(__u8)file << RUNTIME_FILE_SHIFT | (value & RUNTIME_VALUE_MASK);
}

ABI_INLINE __u64 word__of_detail(__u64 detail)
{
	return (__u64)WORD_DETAIL << WORD_KIND_SHIFT | (detail & WORD_PAYLOAD_MASK);
}

ABI_INLINE enum runtime_role word__role(__u64 word)
{
	return (word & WORD_PAYLOAD_MASK) >> RUNTIME_ROLE_SHIFT;
}

ABI_INLINE __u32 word__runtime_file(__u64 word)
{
	return (__u8)(word >> RUNTIME_FILE_SHIFT);
}

/*
 * A file is known by its module. Until a walk has brought its kernel identity to user space, the
 * module is MODULE_UNKNOWN, and what fstat() can tell of it serves as a guess that is checked
 * later.
 */
struct runtime_file_key {
	__u32 module;
	__u32 inode; /* overlayfs may change the high bits */
	__u64 size, mtime_ns;
};

/* The runtime_files map holds those that have a chain, or code for a step. */
struct runtime_file {
	__u32 kind; /* enum runtime_kind */
	__u32 number;
	__u64 code_offset; /* of some code in the file */
	__u64 anchor;	   /* from where that code is mapped to the runtime's own globals */
	__u64 jit_offset, jit_size; /* code in the file that is stepped as a JIT's is */
	__u64 has_chain;
	union {
		EACH_CHAIN_RUNTIME(RUNTIME_LAYOUT)
	};
};

/* The address of the runtime's globals, or 0 if this is not the mapping that tells. */
ABI_INLINE __u64 runtime_file__globals(const struct runtime_file *file, __u64 start, __u64 end,
				       __u64 offset)
{
	__u64 distance = file->code_offset - offset;

	return distance < end - start ? start + distance + file->anchor : 0;
}

/* The key of the runtime_processes map, which holds every process seen in a JIT's code. */
struct runtime_process_key {
	__u64 tgid;
	__u64 address_space;
};

struct runtime_process {
	__u32 kind; /* enum runtime_kind */
	__u32 file;
	union {
		EACH_JIT_RUNTIME(RUNTIME_PROCESS)
		EACH_NAMING_RUNTIME(RUNTIME_PROCESS)
	};
	/* If it has a chain too: for a walk that ends in the JIT's code, short of the file's. */
	__u64 chain_globals, chain_module;
};

/* A frame's name, as the runtime has it. Sizes are in bytes, and may exceed the room. */
#define RUNTIME_FUNCTION_BYTES 160
#define RUNTIME_SOURCE_BYTES 80
#define RUNTIME_SCOPE_BYTES 96

struct runtime_name {
	__u16 function_size, function_unit; /* a unit is the size of one character */
	__u16 source_size, source_unit;
	__u16 scope_size;
	__u16 flags; /* the runtime's own */
	__u32 line;  /* 0 unless lines are wanted */
	/* An address, or 0. What it leads to is left to the runtime's finish_name(). */
	__u64 code;
	__u64 position, check;			    /* the runtime's own, for that */
	__u64 function[RUNTIME_FUNCTION_BYTES / 8]; /* its start */
	__u64 source[RUNTIME_SOURCE_BYTES / 8];	    /* the end of its file's path */
	__u64 scope[RUNTIME_SCOPE_BYTES / 8];	    /* the end of its class or package */
};

/* Its id is a word: for a chain's frame, that of a ROLE_CHAIN_FRAME. */
struct name_message {
	struct message_head head;
	__u32 tgid, tid;
	struct runtime_name name;
};

ABI_INLINE __u64 name_message__id(const struct name_message *message, enum runtime_role role,
				  __u32 file, __u64 seed)
{
	const __u64 *words = (const __u64 *)&message->name;

	/* An address means something else in every other process. */
	seed = hash_word(seed, message->name.code ? message->tgid : 0);
	for (__u32 i = 0; i < sizeof(message->name) / sizeof(*words); i++)
		seed = hash_word(seed, words[i]);
	return word__of_runtime(role, file, seed);
}

/* Where the walk of a chain stands. */
struct chain_cursor {
	__u64 globals;
	__u64 thread_pointer, stack_pointer;
	__u64 pinned;	   /* the register that an interpreter may keep its position in, or 0 */
	__u64 has_met_jit; /* in the native walk */
	__u64 group;	   /* of threads: the next to be searched */
	__u64 thread;	   /* the runtime's record of one */
	__u64 frame;
	__u64 fallback;	   /* the frame to start from if the innermost ones turn out half linked */
	__u64 steps, mark; /* to notice a circle */
	__u64 data_end;	   /* of what the runtime may keep on the native stack, amid its frames */
	__u64 own[8];	   /* the runtime's, and as the last walk left them */
};

/* The last that calls preserve, and so the first that a program sets aside. */
ABI_INLINE __u64 user_regs__pinned(const struct user_regs *regs)
{
#if ARCH_X86_64
	return regs->r15;
#else
	return regs->x[28];
#endif
}

enum chain_search {
	CHAIN_SEARCHING,
	CHAIN_FOUND,
	CHAIN_NOT_FOUND,
};

/* A frame on the native stack. Its detail tells it from others that have had the same address. */
struct jit_frame {
	__u64 role; /* enum runtime_role, or 0 for no frame */
	__u64 address, detail;
};

/* What a JIT's step has learnt of the code that a walk stands in. */
struct jit_site {
	struct jit_frame frame;
	__u64 shape, start, size; /* the runtime's own */
};
