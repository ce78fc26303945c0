/* Address spaces and their mappings. */
#pragma once

#include "vmlinux/types.h"

#define VM_EXEC 0x4

struct rb_node {
	struct rb_node *rb_right;
	struct rb_node *rb_left;
} RELOCATED;

struct rb_root {
	struct rb_node *rb_node;
} RELOCATED;

struct maple_tree {
	void *ma_root;
} RELOCATED;

enum maple_type {
	maple_leaf_64 = 1,
	maple_range_64 = 2,
	maple_arange_64 = 3,
};

#define MAPLE_RANGE_PIVOTS 15
#define MAPLE_ARANGE_PIVOTS 9

struct maple_range_64 {
	unsigned long pivot[MAPLE_RANGE_PIVOTS];
	void *slot[MAPLE_RANGE_PIVOTS + 1];
} RELOCATED;

struct maple_arange_64 {
	unsigned long pivot[MAPLE_ARANGE_PIVOTS];
	void *slot[MAPLE_ARANGE_PIVOTS + 1];
} RELOCATED;

typedef struct {
	void *vdso;
} RELOCATED mm_context_t;

struct mm_struct {
	struct maple_tree mm_mt;
	struct rb_root mm_rb; /* before 6.1 */
	unsigned long start_stack;
	mm_context_t context;
	int mm_lock_seq;     /* from 6.4 */
	u64 vmacache_seqnum; /* before 6.1 */
} RELOCATED;

typedef struct seqcount {
	unsigned int sequence;
} RELOCATED seqcount_t;

struct mm_struct___seqcount {
	seqcount_t mm_lock_seq;
} RELOCATED;

struct vm_area_struct {
	unsigned long vm_start;
	unsigned long vm_end;
	struct rb_node vm_rb; /* before 6.1 */
	unsigned long vm_flags;
	unsigned long vm_pgoff;
	struct file *vm_file;
} RELOCATED;
