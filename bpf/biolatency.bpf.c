/* Times each block request from its issue, or its creation, to its completion. */
#include "vmlinux/block.h"

#include "bpf/abi/biolatency.h"
#include "bpf/abi/io_timer.h"
#include "bpf/lib/filter.bpf.h"
#include "bpf/lib/hist.bpf.h"

#define SLOT_BITS 13
#define MAX_SPILLED_REQUESTS 8192
#define MAX_MARKS 16384
/* From here on, operations are commands for the driver, which the kernel does not count as I/O. */
#define FIRST_PASSTHROUGH_OP 32

const volatile struct biolatency_config config;

struct slot {
	u64 request; /* its address */
	struct io_timer timer;
	u64 padding;
};

/*
 * A driver makes its requests once and reuses them. So the first to ask for a slot keeps it, and
 * its I/O then needs no lock and no hash map. Other requests are spilled to one while they are in
 * flight.
 */
DEFINE_MAP(slots, BPF_MAP_TYPE_ARRAY, u32, struct slot, 1 << SLOT_BITS, 0);
DEFINE_MAP(spilled, BPF_MAP_TYPE_HASH, u64, struct io_timer, MAX_SPILLED_REQUESTS, 0);

/*
 * A request is often issued by a kernel thread, so a task filter is applied earlier, to its first
 * bio. The keys are the addresses of accepted bios, and of disks that an accepted task wants
 * flushed.
 */
DEFINE_MAP(marks, BPF_MAP_TYPE_LRU_HASH, u64, u8, MAX_MARKS, 0);

/* In assembly, or the compiler makes one load at a varying offset, which the verifier refuses. */
#define LOAD_ARGUMENT(arguments, index)                                                            \
	({                                                                                         \
		void *argument_;                                                                   \
		asm volatile("%0 = *(u64 *)(%1 + %2)"                                              \
			     : "=r"(argument_)                                                     \
			     : "r"(arguments), "i"(8 * (index)));                                  \
		argument_;                                                                         \
	})

static __always_inline void *argument_at(u64 *arguments, u32 index)
{
	if (index == 0)
		return LOAD_ARGUMENT(arguments, 0);
	if (index == 1)
		return LOAD_ARGUMENT(arguments, 1);
	return LOAD_ARGUMENT(arguments, 2);
}

static __always_inline struct gendisk *disk_of_request(struct request *request)
{
	struct request___before_5_17 *old = (void *)request;

	return bpf_core_field_exists(old->rq_disk) ? READ_TYPED(old, rq_disk)
						   : READ_TYPED(request, q, disk);
}

static __always_inline struct gendisk *disk_of_bio(struct bio *bio)
{
	struct bio___before_5_12 *old = (void *)bio;

	return bpf_core_field_exists(old->bi_disk) ? READ_TYPED(old, bi_disk)
						   : READ_TYPED(bio, bi_bdev, bd_disk);
}

static __always_inline u32 device_of(struct gendisk *disk)
{
	return (u32)READ_TYPED(disk, major) << MINORBITS | READ_TYPED(disk, first_minor);
}

static __always_inline bool is_flush(struct request *request)
{
	return (READ_TYPED(request, cmd_flags) & REQ_OP_MASK) == config.abi.flush_op;
}

static __always_inline bool is_on_target_disk(struct request *request)
{
	struct gendisk *disk = disk_of_request(request);

	return disk && (READ_TYPED(request, cmd_flags) & REQ_OP_MASK) < FIRST_PASSTHROUGH_OP &&
	       (!config.target.device || device_of(disk) == config.target.device);
}

/* A flush is of the whole disk. */
static __always_inline bool is_on_target_sectors(struct request *request)
{
	return !config.target.sector_count || is_flush(request) ||
	       READ_TYPED(request, __sector) - config.target.first_sector <
		       config.target.sector_count;
}

static __always_inline void mark(const void *object)
{
	u8 present = 1;

	bpf_map_update_elem(&marks, &object, &present, BPF_ANY);
}

static __always_inline bool take_mark(const void *object)
{
	/* The look-up takes no lock, and most I/O is someone else's. */
	return bpf_map_lookup_elem(&marks, &object) && !bpf_map_delete_elem(&marks, &object);
}

static __always_inline bool is_from_target_task(struct request *request)
{
	struct gendisk *disk = disk_of_request(request);
	struct bio *bio = READ_TYPED(request, bio);

	if (is_flush(request))
		return take_mark(disk);
	if (!take_mark(bio))
		return false;
	/* A flush follows in place of a forced write that the device cannot do. */
	if (READ_TYPED(bio, bi_opf) & ~READ_TYPED(request, cmd_flags) & config.abi.fua_flag)
		mark(disk);
	return true;
}

static __always_inline struct slot *slot_for(struct request *request)
{
	u32 low_half;

	/* To the verifier, half a pointer is a plain number, and may be multiplied. */
	asm volatile("%0 = %1" : "=w"(low_half) : "w"((u32)(u64)request));
	return array_at(&slots, low_half * 0x9e3779b97f4a7c15ULL >> (64 - SLOT_BITS));
}

static __always_inline struct io_timer *find_timer(struct slot *slot, u64 request)
{
	return slot->request == request ? &slot->timer : bpf_map_lookup_elem(&spilled, &request);
}

static __always_inline void count_unpaired(void)
{
	if (is_recording())
		loss_add(LOSS_UNPAIRED, 1);
}

SEC("tp_btf/block_rq_issue")
int on_issue(u64 *arguments)
{
	struct request *request = argument_at(arguments, config.abi.issue_argument);
	u64 address = (u64)request;

	if (!is_on_target_disk(request))
		return 0;

	struct slot *slot = slot_for(request);

	if (!slot)
		return 0;
	if (!slot->request)
		slot->request = address;

	struct io_timer fresh = {}, *timer = find_timer(slot, address);

	if (!(timer && timer->requeued) &&
	    (!is_on_target_sectors(request) ||
	     (config.filter_tasks && !is_from_target_task(request)))) {
		if (timer && io_timer__complete(timer, 0, 0))
			count_unpaired();
		return 0;
	}
	if (!io_timer__issue(timer ?: &fresh, bpf_ktime_get_ns()))
		count_unpaired();
	/* With no task filter, the completion finds that it has no timer, and counts the loss. */
	if (!timer && bpf_map_update_elem(&spilled, &address, &fresh, BPF_ANY) &&
	    config.filter_tasks)
		count_unpaired();
	return 0;
}

SEC("tp_btf/block_rq_requeue")
int on_requeue(u64 *arguments)
{
	struct request *request = argument_at(arguments, config.abi.requeue_argument);
	struct slot *slot = slot_for(request);
	struct io_timer *timer = slot ? find_timer(slot, (u64)request) : NULL;

	if (timer)
		io_timer__requeue(timer);
	return 0;
}

/* Whether a request that ends without a timer should have had one. */
static __always_inline bool was_issued_unseen(struct request *request, u8 error, u32 bytes)
{
	return !config.filter_tasks && !error && bytes &&
	       bytes >= READ_TYPED(request, __data_len) &&
	       READ_TYPED(request, start_time_ns) > recording.start_ns &&
	       is_on_target_sectors(request);
}

static __always_inline void record(struct request *request, u64 start_ns)
{
	struct gendisk *disk = disk_of_request(request);
	u64 group = 0, created_ns = READ_TYPED(request, start_time_ns);

	/* It is 0 on a disk that has neither statistics nor a scheduler. */
	if (config.include_queued && created_ns && created_ns < start_ns)
		start_ns = created_ns;
	if (config.by_disk)
		group = (u64)device_of(disk) << BIOLATENCY_DEVICE_SHIFT;
	if (config.by_flags)
		group |= READ_TYPED(request, cmd_flags) & config.abi.named_flags;
	hist_record(group, config.by_disk ? disk->disk_name : NULL, bpf_ktime_get_ns() - start_ns);
}

SEC("tp_btf/block_rq_complete")
int BPF_PROG(on_complete, struct request *request, u8 error, u32 bytes)
{
	u64 address = (u64)request, issue_ns = 0;

	if (!is_on_target_disk(request))
		return 0;

	struct slot *slot = slot_for(request);

	if (!slot)
		return 0;

	struct io_timer *timer = find_timer(slot, address);

	if (timer) {
		issue_ns = io_timer__complete(timer, bytes, READ_TYPED(request, __data_len));
		if (!timer->issue_ns && slot->request != address)
			bpf_map_delete_elem(&spilled, &address);
	}
	if (issue_ns && is_recording())
		record(request, issue_ns);
	else if (!issue_ns && was_issued_unseen(request, error, bytes))
		count_unpaired();
	return 0;
}

/* Writeback and throttled I/O come from kernel threads, and carry their owner's cgroup. */
static __always_inline bool is_owned_by_target_cgroup(struct bio *bio)
{
	if (!bpf_core_field_exists(bio->bi_blkg) || !filter_config.cgroup_id ||
	    filter_config.ids != FILTER_IDS_NONE || filter_config.comm_mask[0])
		return false;

	struct cgroup *cgroup = BPF_CORE_READ(bio, bi_blkg, blkcg, css.cgroup);

	/* A v1 hierarchy numbers its cgroups apart. */
	return cgroup && BPF_CORE_READ(cgroup, root, hierarchy_id) == 0 &&
	       filter_accepts_cgroup(cgroup, false);
}

static __always_inline void judge_first_bio(struct bio *bio)
{
	struct gendisk *disk = disk_of_bio(bio);

	if (config.target.device && device_of(disk) != config.target.device)
		return;
	if (!filter_accepts_current() && !is_owned_by_target_cgroup(bio)) {
		take_mark(bio); /* left by a bio that had this address, and was merged away */
		return;
	}
	mark(bio);
	if (READ_TYPED(bio, bi_opf) & config.abi.preflush_flag)
		mark(disk);
}

SEC("tp_btf/block_getrq")
int on_new_request(u64 *arguments)
{
	judge_first_bio(argument_at(arguments, config.abi.getrq_argument));
	return 0;
}

SEC("tp_btf/block_bio_frontmerge")
int on_front_merge(u64 *arguments)
{
	judge_first_bio(argument_at(arguments, config.abi.merge_argument));
	return 0;
}
