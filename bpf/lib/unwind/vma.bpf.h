/*
 * Finds a mapping in the kernel's own tree, so that a walk always sees the address space as it is.
 * bpf_find_vma() serves one look-up per run with interrupts off. No lock is held here, so a result
 * counts only if it holds the address.
 */
#pragma once

#include "vmlinux/fs.h"
#include "vmlinux/mm.h"

#include "bpf/abi/stacks/stacks.h"
#include "bpf/lib/kern/task.bpf.h"

#define MAX_MAPLE_DEPTH 8
#define MAX_RBTREE_DEPTH 40
#define MAX_PATH_PARTS 64
/* What a walk needs of a mapping or an inode lies within these, unless the layout is randomized. */
#define OBJECT_HEAD_BYTES 160

/* An untyped kernel object's first bytes, which take one helper call in place of one a field. */
struct object_copy {
	u64 words[2 * MAPLE_RANGE_PIVOTS + 1];
};

#define COPY_HEAD(copy, object)                                                                    \
	bpf_probe_read_kernel(copy,                                                                \
			      bpf_core_type_size(typeof(*(object))) < OBJECT_HEAD_BYTES            \
				      ? bpf_core_type_size(typeof(*(object)))                      \
				      : OBJECT_HEAD_BYTES,                                         \
			      object)

/* The offset is known at load time, so only one of the two ways is kept. */
#define COPIED_FIELD(copy, object, field)                                                          \
	({                                                                                         \
		u64 offset_ = bpf_core_field_offset((object)->field);                              \
                                                                                                   \
		offset_ <= OBJECT_HEAD_BYTES - sizeof(u64)                                         \
			? *(typeof((object)->field) *)((u8 *)(copy) + offset_)                     \
			: BPF_CORE_READ(object, field);                                            \
	})

/* A pointer to a node has the node's type in its low byte. */
static __always_inline u32 maple_type_of(u64 entry)
{
	return (entry >> 3) & 0xf;
}

static __always_inline u64 maple_child(struct object_copy *node, u64 entry, u64 address)
{
	struct maple_arange_64 *narrow = (void *)(entry & ~0xffULL);
	struct maple_range_64 *wide = (void *)narrow;
	bool is_narrow = maple_type_of(entry) == maple_arange_64;
	u64 pivots = is_narrow ? MAPLE_ARANGE_PIVOTS : MAPLE_RANGE_PIVOTS, i = 0;

	/* The slots follow the pivots, and there is one more of them. */
	bpf_probe_read_kernel(node, (2 * pivots + 1) * sizeof(u64),
			      is_narrow ? (void *)&narrow->pivot : (void *)&wide->pivot);
	while (i < pivots && node->words[i] < address)
		i++;
	return node->words[pivots + i];
}

static __always_inline u64 find_in_maple_tree(struct object_copy *node, struct mm_struct *mm,
					      u64 address)
{
	u64 entry = (u64)BPF_CORE_READ(mm, mm_mt.ma_root);

	for (int depth = 0; depth < MAX_MAPLE_DEPTH && entry; depth++) {
		bool is_leaf = maple_type_of(entry) == maple_leaf_64;

		entry = maple_child(node, entry, address);
		if (is_leaf)
			return entry;
	}
	return 0;
}

static __always_inline u64 find_in_rbtree(struct mm_struct *mm, u64 address)
{
	struct rb_node *node = BPF_CORE_READ(mm, mm_rb.rb_node);

	for (int depth = 0; depth < MAX_RBTREE_DEPTH && node; depth++) {
		struct vm_area_struct *vma = NULL;

		vma = (void *)node - bpf_core_field_offset(vma->vm_rb);
		if (address < BPF_CORE_READ(vma, vm_start))
			node = BPF_CORE_READ(node, rb_left);
		else if (address >= BPF_CORE_READ(vma, vm_end))
			node = BPF_CORE_READ(node, rb_right);
		else
			return (u64)vma;
	}
	return 0;
}

/* The address of a struct vm_area_struct, or 0. The caller checks its bounds. */
static __always_inline u64 vma_find_in(struct mm_struct *mm, u64 address,
				       struct object_copy *scratch)
{
	if (bpf_core_field_exists(mm->mm_mt))
		return find_in_maple_tree(scratch, mm, address);
	return find_in_rbtree(mm, address);
}

/* Leaves the inode's head in the copy. */
static __always_inline u64 inode_mtime_ns(struct inode *inode, struct object_copy *copy)
{
	const u64 second = 1000000000;

	COPY_HEAD(copy, inode);
	if (bpf_core_field_exists(inode->i_mtime_sec))
		return COPIED_FIELD(copy, inode, i_mtime_sec) * second +
		       COPIED_FIELD(copy, inode, i_mtime_nsec);
	if (bpf_core_field_exists(inode->__i_mtime))
		return COPIED_FIELD(copy, inode, __i_mtime.tv_sec) * second +
		       COPIED_FIELD(copy, inode, __i_mtime.tv_nsec);
	return COPIED_FIELD(copy, inode, i_mtime.tv_sec) * second +
	       COPIED_FIELD(copy, inode, i_mtime.tv_nsec);
}

/* Size and time are part of it because inode numbers are reused, and files rewritten. */
static __always_inline void file_identify(struct file *file, struct file_key *key,
					  struct object_copy *scratch)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	key->mtime_ns = inode_mtime_ns(inode, scratch);
	key->inode = COPIED_FIELD(scratch, inode, i_ino);
	key->size = COPIED_FIELD(scratch, inode, i_size);

	struct super_block *file_system = COPIED_FIELD(scratch, inode, i_sb);
	u32 device = BPF_CORE_READ(file_system, s_dev);

	key->major = device >> 20;
	key->minor = device & 0xfffff;
}

/*
 * From 6.7 overlayfs maps a layer's own file, and keeps the path that the process knows behind it.
 * The flag that says so moves between releases, so the pair there is tested for being a path.
 */
static __always_inline const struct path *path_of_mapped_file(struct file *file)
{
	struct backing_file *backing = (void *)file;

	if (bpf_core_field_exists(backing->user_path)) {
		struct dentry *name = BPF_CORE_READ(backing, user_path.dentry);
		struct vfsmount *within = BPF_CORE_READ(backing, user_path.mnt);
		struct super_block *file_system = BPF_CORE_READ(name, d_sb);

		if (file_system && file_system == BPF_CORE_READ(within, mnt_sb))
			return &backing->user_path;
	}
	return &file->f_path;
}
