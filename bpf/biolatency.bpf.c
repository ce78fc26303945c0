/* Histograms of block I/O's latency. */
#include "bpf/lib/hist/hist.bpf.h"

struct submitter {
	u64 service;
};

#include "bpf/lib/block/block.bpf.h"

static __always_inline void submitter_note(void *ctx, struct submitter *submitter)
{
}

static __always_inline void io_ended(const struct ended_io *io)
{
	u64 group = 0, start_ns = io->issue_ns;

	if (config.include_queued && io->created_ns && (!start_ns || io->created_ns < start_ns))
		start_ns = io->created_ns;
	if (!start_ns) {
		loss_add(LOSS_UNPAIRED, 1);
		return;
	}
	if (config.by_disk)
		group = (u64)io->device << BIOLATENCY_DEVICE_SHIFT;
	if (config.by_flags)
		group |= io->flags & config.abi.named_flags;
	hist_record(io->submitter.service, group, config.by_disk ? io->disk_name : NULL,
		    bpf_ktime_get_ns() - start_ns);
}
