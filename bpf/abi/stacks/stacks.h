/* How stacks, and the weight under each, get from BPF to user space. */
#pragma once

#include "bpf/abi/unwind/unwind_rule.h"
#include "bpf/abi/unwind/unwind_state.h"

#define MAX_KERNEL_FRAMES 127
#define MAX_USER_FRAMES 512
/* A power of two. A user frame can take more than one word. */
#define MAX_STACK_WORDS 1024

/*
 * A user stack is a list of words, leaf first. A frame in a file is named by module and offset, so
 * that it is the same in every process. A kernel stack's words are plain addresses.
 */
enum word_kind {
	WORD_ANONYMOUS, /* an address in code that has no file */
	WORD_MODULE,
	WORD_ADDRESS, /* where the process has the next frame's code; only with -A */
	WORD_NAMED,   /* the number of a frame that user space named as the stack arrived */
	/* A language's frames: see runtime.h. */
	WORD_RUNTIME,
	WORD_DETAIL,
	WORD_RESOLVED, /* what user space makes of those */
};

#define WORD_KIND_SHIFT 60
/* The frame's address is that of a call, one less than the return address. */
#define WORD_AFTER_CALL (1ULL << 59)
#define WORD_ADDRESS_MASK (WORD_AFTER_CALL - 1)
#define WORD_MODULE_SHIFT 40
#define WORD_OFFSET_MASK ((1ULL << WORD_MODULE_SHIFT) - 1)
#define MAX_MODULES (1U << (59 - WORD_MODULE_SHIFT))

enum {
	MODULE_UNKNOWN, /* user space has not numbered the file yet */
	MODULE_ANONYMOUS,
	MODULE_VDSO,
	MODULE_FIRST_FILE,
};

/* Executable memory. */
struct code_mapping {
	__u64 start, end;
	__u64 offset; /* of start, in the file */
	__u32 module;
	__u32 executable;
};

ABI_INLINE __u64 hash_word(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

ABI_INLINE __u64 word__of_frame(const struct code_mapping *mapping, __u64 address, bool after_call)
{
	__u64 word = after_call ? WORD_AFTER_CALL : 0;

	if (mapping->module == MODULE_ANONYMOUS)
		return word | (address & WORD_ADDRESS_MASK);
	return word | (__u64)WORD_MODULE << WORD_KIND_SHIFT |
	       (__u64)mapping->module << WORD_MODULE_SHIFT |
	       ((address - mapping->start + mapping->offset) & WORD_OFFSET_MASK);
}

ABI_INLINE __u64 word__of_address(__u64 address)
{
	return (__u64)WORD_ADDRESS << WORD_KIND_SHIFT | (address & WORD_ADDRESS_MASK);
}

ABI_INLINE enum word_kind word__kind(__u64 word)
{
	return word >> WORD_KIND_SHIFT;
}

ABI_INLINE __u32 word__module(__u64 word)
{
	return (word >> WORD_MODULE_SHIFT) & (MAX_MODULES - 1);
}

/* The key of the unwind_files map, whose value is the module. */
struct file_key {
	__u64 inode, size, mtime_ns;
	__u32 major, minor;
};

/* The unwind_chunks map says where the rows of a chunk, or else of a piece, are in unwind_rows. */
struct chunk_key {
	__u32 module, chunk;
};

#define CHUNK_IS_PIECE (1U << 31)

ABI_INLINE struct chunk_key chunk_key__of_chunk(__u64 word)
{
	return (struct chunk_key){ word__module(word),
				   (word & WORD_OFFSET_MASK) >> UNWIND_CHUNK_BITS };
}

ABI_INLINE struct chunk_key chunk_key__of_piece(__u64 word)
{
	return (struct chunk_key){ word__module(word), CHUNK_IS_PIECE | (word & WORD_OFFSET_MASK) >>
										UNWIND_PIECE_BITS };
}

struct chunk_rows {
	__u32 first, count;
};

/* A row is an offset in the chunk, above the index of its rule in unwind_rules. */
#define ROW_OFFSET_SHIFT 16
#define ROW_RULE_MASK 0xffff
#define ROWS_PER_PAGE 256
#define MAX_RULES 16384

struct row_page {
	__u32 rows[ROWS_PER_PAGE];
};

struct stack_config {
	__u64 seed;
	__u64 vmap_lock; /* its address, where a walk must not begin under it; or 0 */
	__u32 max_depth;
	__u32 page_shift;
	__u32 runtimes; /* a bit for each kind whose steps are loaded */
	bool kernel, user;
	bool frame_pointers_only;
	bool addresses;
};

/* A stack's id is a hash with this bit set, or a serial number if user space must finish it. */
#define STACK_ID_HASHED (1ULL << 63)

struct task_stack_ids {
	__u64 kernel, user; /* 0 for none */
	__u32 tgid, tid;
	char comm[COMM_SIZE];
};

/* The key of the stack_counts map. */
struct stack_key {
	struct task_stack_ids task, peer;
	__u64 tag;     /* the tool's own */
	__u64 service; /* the task's key, or 0 */
};

struct stack_control {
	__u32 bypass;  /* while this is set, weights bypass stack_counts and go through the ring */
	__u32 is_full; /* those of new keys do, until user space has emptied it */
	__u32 epoch;   /* goes into every hash: see libtrace/stacks/store.h */
	/* A change ends what BPF remembers of modules' numbers, rules and the names it has sent. */
	__u32 code_generation;
} __attribute__((aligned(64)));

enum stack_message {
	MESSAGE_STACK,
	MESSAGE_WEIGHT,
	MESSAGE_NAME,
	/* A snapshot is an unfinished stack, then mappings and memory, then the walk's state. */
	MESSAGE_MAPPING,
	MESSAGE_MEMORY,
	MESSAGE_STATE,
};

struct message_head {
	__u32 type;   /* enum stack_message */
	__u32 walker; /* each sends one snapshot at a time */
	__u64 id;     /* the stack's */
};

#define STACK_IS_KERNEL 1U
#define STACK_IS_TRUNCATED 2U
#define STACK_IS_UNFINISHED 4U
#define STACK_LEAF_IS_EXACT 8U /* a kernel stack whose first address is no return address */
#define STACK_IS_CHAIN 16U     /* an interpreter's frames, for the snapshot under way */

struct stack_message_head {
	struct message_head head;
	__u32 tgid, tid;
	__u64 address_space; /* differs after exec, and when the PID is reused */
	__u64 listing;	     /* see perf_map.h */
	__u32 flags;
	__u32 count; /* of the words that follow */
};

struct weight_message {
	struct message_head head;
	struct stack_key key;
	__u64 weight;
};

#define MAX_PATH_BYTES 1024
#define MAX_NAME_BYTES 256

struct mapping_message {
	struct message_head head;
	struct code_mapping mapping;
	/* The rest is sent for MODULE_UNKNOWN only. */
	struct file_key file;
	__u32 mount_ns;
	__u32 path_size;
	char path[MAX_PATH_BYTES + MAX_NAME_BYTES]; /* its parts, last first, each ending in NUL */
};

#define SNAPSHOT_BLOCK_WORDS 128
#define SNAPSHOT_BLOCK_BYTES (SNAPSHOT_BLOCK_WORDS * sizeof(__u64))
#define SNAPSHOT_MAX_BLOCKS 128

/*
 * The inside of a frame that has outgrown a snapshot before. Leaving it out can cost a walk its
 * end, if the stack has changed since, but never misleads one.
 */
struct stack_hole {
	__u64 start, end; /* whole blocks */
};

#define SNAPSHOT_HOLES 8

struct stack_holes {
	struct stack_hole holes[SNAPSHOT_HOLES];
};

struct memory_message {
	struct message_head head;
	__u64 address;
	__u64 words[SNAPSHOT_BLOCK_WORDS];
};

struct state_message {
	struct message_head head;
	struct unwind_state state;
};
