/*
 * Follows block I/O to its end. libtrace/block/block.h sets it up. The includer first defines a
 * `struct submitter` with a `u64 service`, and later the two functions below.
 */
#pragma once

#include "bpf/lib/base.bpf.h"

struct ended_io {
	struct submitter submitter; /* zeroes if it was not seen, or is not wanted */
	u64 created_ns, issue_ns;   /* 0 if unknown; a bio has only the second */
	u64 sector;
	const char *disk_name; /* in kernel memory */
	u32 device, flags, bytes;
	bool has_failed;
};

/* Fills in all but the service, from the running task. */
static __always_inline void submitter_note(void *ctx, struct submitter *submitter);
static __always_inline void io_ended(const struct ended_io *io);

#include "bpf/lib/block/bios.bpf.h"
#include "bpf/lib/block/requests.bpf.h"
