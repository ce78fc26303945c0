/* Times each bio of a disk that makes no requests, such as a device-mapper one. */
#pragma once

#include "bpf/lib/block/failures.bpf.h"
#include "bpf/lib/block/submitters.bpf.h"

#define MAX_BIOS 65536
#define MAX_BIOS_IN_REQUEST 1024
#define MAX_SPLITS 4

struct timed_bio {
	struct ended_io io; /* as it was submitted, since the driver may change the bio */
	s64 bytes_left;	    /* of one that is handed on */
};

DEFINE_MAP(bio_timers, BPF_MAP_TYPE_HASH, u64, struct timed_bio, MAX_BIOS, 0);

static __noinline bool bio_begin(struct bio *bio)
{
	struct gendisk *disk = disk_of_bio(bio);
	u64 address = (u64)bio, sector = READ_TYPED(bio, bi_iter.bi_sector);
	u32 flags = READ_TYPED(bio, bi_opf), bytes = READ_TYPED(bio, bi_iter.bi_size);
	bool is_only_flush = flags & config.abi.preflush_flag && !bytes;

	/* An earlier bio had this address, and its end was missed. */
	if (bpf_map_lookup_elem(&bio_timers, &address) &&
	    !bpf_map_delete_elem(&bio_timers, &address))
		count_unpaired();
	if (!is_target_disk(disk) || !(is_only_flush || is_target_sector(sector)) ||
	    !is_from_target(bio))
		return false;

	struct timed_bio timed = {};

	timed.io.submitter.service = service_of(bio);
	timed.io.disk_name = disk->disk_name;
	timed.io.device = device_of(disk);
	timed.io.flags = is_only_flush ? config.abi.flush_op : flags;
	timed.io.sector = bytes ? sector : 0;
	timed.bytes_left = timed.io.bytes = bytes;
	if (!bpf_map_update_elem(&bio_timers, &address, &timed, BPF_ANY))
		return true;
	count_unpaired();
	return false;
}

SEC("tp_btf/block_bio_queue")
int on_bio_queue(u64 *arguments)
{
	struct bio *bio = argument_at(arguments, config.abi.queue_argument);
	u64 address = (u64)bio;
	struct timed_bio *timed =
		bio_begin(bio) ? bpf_map_lookup_elem(&bio_timers, &address) : NULL;

	if (timed) {
		submitter_note(arguments, &timed->io.submitter);
		timed->io.issue_ns = bpf_ktime_get_ns();
	}
	return 0;
}

__noinline int bio_end(u64 address, u32 error)
{
	const struct timed_bio *timed = bpf_map_lookup_elem(&bio_timers, &address);

	if (!timed)
		return 0;

	struct ended_io io = timed->io;

	/* Where it is not needed, a newer clang would pass nothing, which the verifier refuses. */
	OPAQUE(error);
	io.has_failed |= is_fault(error);
	/* Two CPUs can find that it has ended, and only one can delete it. */
	if (!bpf_map_delete_elem(&bio_timers, &address) && is_recording())
		io_ended(&io);
	return 0;
}

SEC("tp_btf/block_bio_complete")
int BPF_PROG(on_bio_complete, struct request_queue *queue, struct bio *bio)
{
	u64 address = (u64)bio;

	/* Read back, since a global function takes no pointer. */
	if (bpf_map_lookup_elem(&bio_timers, &address))
		bio_end(read_kernel_word((u64)&address), READ_TYPED(bio, bi_status));
	return 0;
}

/*
 * Older kernels let raid0 and linear hand a bio, or parts that are split from it, to the disks
 * beneath. Its end then shows only as those disks' requests end. Returns the bytes that are left.
 */
__noinline u32 bio_end_part(u64 address, u32 bytes, u32 error)
{
	u32 size = BPF_CORE_READ((struct bio *)address, bi_iter.bi_size);

	size = size < bytes ? size : bytes;
	for (int i = 0; i < MAX_SPLITS && address; i++) {
		u64 key = address;
		struct timed_bio *timed = bpf_map_lookup_elem(&bio_timers, &key);

		if (timed) {
			if (is_fault(error))
				timed->io.has_failed = true;
			__sync_fetch_and_add(&timed->bytes_left, -(s64)size);
			if (*(volatile s64 *)&timed->bytes_left <= 0)
				bio_end(address, 0);
			break;
		}
		/* Its parent, if it is a part. Whatever else is there will not be found. */
		address = (u64)BPF_CORE_READ((struct bio *)address, bi_private);
	}
	return bytes - size;
}

SEC("tp_btf/block_rq_complete")
int BPF_PROG(on_complete_beneath, struct request *request, u8 error, u32 bytes)
{
	struct bio *bio = BPF_CORE_READ(request, bio);

	for (int i = 0; i < MAX_BIOS_IN_REQUEST && bio && bytes; i++) {
		bytes = bio_end_part((u64)bio, bytes, error);
		bio = BPF_CORE_READ(bio, bi_next);
	}
	return 0;
}
