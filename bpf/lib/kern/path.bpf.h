/* Walks from a file to the running task's root. No lock is held, so a rename can mislead it. */
#pragma once

#include "vmlinux/fs.h"

#include "bpf/lib/kern/task.bpf.h"

/* Addresses of untyped objects. */
struct path_walk {
	u64 dentry, mount;
	u64 root_dentry, root_mount;
};

enum path_step {
	PATH_GOES_ON,
	PATH_IS_WHOLE,
	PATH_IS_BROKEN, /* it leads to no root, as for a pipe or a memfd */
};

static __always_inline void path_walk_start(struct path_walk *walk, const struct path *from)
{
	struct fs_struct *fs = BPF_CORE_READ(current_task_untyped(), fs);

	*walk = (struct path_walk){ (u64)BPF_CORE_READ(from, dentry), (u64)BPF_CORE_READ(from, mnt),
				    (u64)BPF_CORE_READ(fs, root.dentry),
				    (u64)BPF_CORE_READ(fs, root.mnt) };
}

/* Sets *name if the step passed one: a step out of a mount does not. */
static __always_inline enum path_step path_walk_step(struct path_walk *walk, const void **name)
{
	struct dentry *here = (void *)walk->dentry;
	struct vfsmount *within = (void *)walk->mount;

	if (walk->dentry == walk->root_dentry && walk->mount == walk->root_mount)
		return PATH_IS_WHOLE;
	if (here == BPF_CORE_READ(within, mnt_root)) {
		struct mount *outer = NULL, *parent;

		outer = (void *)within - bpf_core_field_offset(outer->mnt);
		parent = BPF_CORE_READ(outer, mnt_parent);
		walk->dentry = (u64)BPF_CORE_READ(outer, mnt_mountpoint);
		walk->mount = (u64)parent + bpf_core_field_offset(outer->mnt);
		return parent && parent != outer ? PATH_GOES_ON : PATH_IS_BROKEN;
	}
	*name = BPF_CORE_READ(here, d_name.name);
	walk->dentry = (u64)BPF_CORE_READ(here, d_parent);
	return walk->dentry == (u64)here ? PATH_IS_BROKEN : PATH_GOES_ON;
}
