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
/* A whole node would take a quarter of the stack that a BPF program may use. */
#define PIVOTS_PER_READ 4

/* A pointer to a node has the node's type in its low byte. */
static __always_inline u32 maple_type_of(u64 entry)
{
	return (entry >> 3) & 0xf;
}

static __always_inline u64 maple_child(u64 entry, u64 address)
{
	struct maple_arange_64 *narrow = (void *)(entry & ~0xffULL);
	struct maple_range_64 *wide = (void *)narrow;
	bool is_narrow = maple_type_of(entry) == maple_arange_64;
	u64 pivots = is_narrow ? (u64)&narrow->pivot : (u64)&wide->pivot;
	u64 slots = is_narrow ? (u64)&narrow->slot : (u64)&wide->slot;
	u64 batch[PIVOTS_PER_READ], offset = 0;

	/* The slots follow the pivots, and there is one more of them. */
	for (int i = 0; i < MAPLE_RANGE_PIVOTS && pivots + offset < slots; i++) {
		if (i % PIVOTS_PER_READ == 0)
			bpf_probe_read_kernel(batch, sizeof(batch), (void *)(pivots + offset));
		if (batch[i % PIVOTS_PER_READ] >= address)
			break;
		offset += sizeof(u64);
	}
	return read_kernel_word(slots + offset);
}

static __always_inline u64 find_in_maple_tree(struct mm_struct *mm, u64 address)
{
	u64 entry = (u64)BPF_CORE_READ(mm, mm_mt.ma_root);

	for (int depth = 0; depth < MAX_MAPLE_DEPTH && entry; depth++) {
		bool is_leaf = maple_type_of(entry) == maple_leaf_64;

		entry = maple_child(entry, address);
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
__noinline u64 vma_find(u64 mm_address, u64 address)
{
	struct mm_struct *mm = (struct mm_struct *)mm_address;

	if (bpf_core_field_exists(mm->mm_mt))
		return find_in_maple_tree(mm, address);
	return find_in_rbtree(mm, address);
}

static __always_inline u64 inode_mtime_ns(struct inode *inode)
{
	const u64 second = 1000000000;

	if (bpf_core_field_exists(inode->i_mtime_sec))
		return BPF_CORE_READ(inode, i_mtime_sec) * second +
		       BPF_CORE_READ(inode, i_mtime_nsec);
	if (bpf_core_field_exists(inode->__i_mtime))
		return BPF_CORE_READ(inode, __i_mtime.tv_sec) * second +
		       BPF_CORE_READ(inode, __i_mtime.tv_nsec);
	return BPF_CORE_READ(inode, i_mtime.tv_sec) * second +
	       BPF_CORE_READ(inode, i_mtime.tv_nsec);
}

/* Size and time are part of it because inode numbers are reused, and files rewritten. */
static __always_inline void file_identify(struct file *file, struct file_key *key)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	u32 device = BPF_CORE_READ(inode, i_sb, s_dev);

	key->inode = BPF_CORE_READ(inode, i_ino);
	key->size = BPF_CORE_READ(inode, i_size);
	key->mtime_ns = inode_mtime_ns(inode);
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
