/* Notes how much of its perf map a process had written when a stack was taken. */
#pragma once

#include "bpf/abi/sym/perf_map.h"
#include "bpf/lib/stacks/walker.bpf.h"

struct open_perf_map {
	u64 inode; /* user space holds the file open for as long as the entry exists */
	u64 listing;
};

/* By tgid. */
DEFINE_MAP(perf_maps, BPF_MAP_TYPE_HASH, u32, struct open_perf_map, MAX_PERF_MAPS, 0);

/* Never attached: user space runs it, since only the kernel can turn a descriptor into an inode. */
SEC("raw_tp")
int perf_map_enter(struct perf_map_entry *entry)
{
	u64 files = (u64)BPF_CORE_READ(current_task_untyped(), files, fdt, fd);
	struct file *file = (void *)read_kernel_word(files + entry->fd * sizeof(u64));
	struct open_perf_map map = { (u64)BPF_CORE_READ(file, f_inode), entry->listing };
	u32 tgid = entry->tgid;

	bpf_map_update_elem(&perf_maps, &tgid, &map, BPF_ANY);
	return 0;
}

/* After any write to the map, the same addresses make a new stack, which is named afresh. */
__noinline int perf_map_note(u32 slot)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return 0;

	struct open_perf_map *map = bpf_map_lookup_elem(&perf_maps, &walker->stack.tgid);

	if (!map)
		return 0;

	struct inode *inode = (void *)map->inode;

	walker->stack.listing = map->listing | (BPF_CORE_READ(inode, i_size) & LISTING_SIZE_MASK);
	walker->hash = hash_word(hash_word(walker->hash, walker->stack.listing),
				 inode_mtime_ns(inode, &walker->copy));
	return 0;
}
