/* Counts each disk's failed requests. */
#pragma once

#include "bpf/lib/block/disks.bpf.h"

#define MAX_FAILING_DISKS 1024

/* Statuses that are no fault. Before Linux 5.16 the tracepoint has them as errnos. */
#define BLK_STS_NOTSUPP 1
#define BLK_STS_AGAIN 12
#define EOPNOTSUPP 95
#define EAGAIN 11

DEFINE_MAP(failures, BPF_MAP_TYPE_HASH, struct disk_name, u64, MAX_FAILING_DISKS, 0);

static __always_inline bool is_fault(u8 error)
{
	return error && error != BLK_STS_NOTSUPP && error != BLK_STS_AGAIN &&
	       error != (u8)-EOPNOTSUPP && error != (u8)-EAGAIN;
}

static __always_inline void count_failure(struct request *request, u8 error, u32 bytes)
{
	/* A write that needed a flush ends a second time, with no bytes. */
	if (!is_fault(error) || (!bytes && !is_flush(request)))
		return;

	struct disk_name name = name_of(disk_of_request(request));
	u64 none = 0;

	bpf_map_update_elem(&failures, &name, &none, BPF_NOEXIST);

	u64 *count = bpf_map_lookup_elem(&failures, &name);

	if (count)
		__sync_fetch_and_add(count, 1);
	else
		loss_add(LOSS_EVENTS, 1);
}
