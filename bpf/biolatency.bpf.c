/*
 * Times each block request from its issue, or its creation, to its completion. For a disk that
 * makes no requests, it times bios instead.
 */
#include "vmlinux/block.h"

#include "bpf/abi/block/biolatency.h"
#include "bpf/abi/block/io_timer.h"
#include "bpf/lib/target/filter.bpf.h"
#include "bpf/lib/hist/hist.bpf.h"

#define SLOT_BITS 13
#define MAX_SPILLED_REQUESTS 8192
#define MAX_MARKS 16384
#define MAX_BIOS 65536
#define MAX_FAILING_DISKS 1024
/* From here on, operations are commands for the driver, which the kernel does not count as I/O. */
#define FIRST_PASSTHROUGH_OP 32

/* Statuses that are no fault. Before Linux 5.16 the tracepoint has them as errnos. */
#define BLK_STS_NOTSUPP 1
#define BLK_STS_AGAIN 12
#define EOPNOTSUPP 95
#define EAGAIN 11

const volatile struct biolatency_config config;

struct slot {
	u64 request; /* its address */
	struct io_timer timer;
};

/*
 * A driver makes its requests once and reuses them. So the first to ask for a slot keeps it, and
 * its I/O then needs no lock and no hash map. Other requests are spilled to one while they are in
 * flight.
 */
DEFINE_MAP(slots, BPF_MAP_TYPE_ARRAY, u32, struct slot, 1 << SLOT_BITS, 0);
DEFINE_MAP(spilled, BPF_MAP_TYPE_HASH, u64, struct io_timer, MAX_SPILLED_REQUESTS, 0);

/*
 * A request is often issued by a kernel thread, so its task is judged earlier, at its first
 * bio. The keys are the addresses of accepted bios, and of disks that an accepted task wants
 * flushed. The values are the submitters' services.
 */
DEFINE_MAP(marks, BPF_MAP_TYPE_LRU_HASH, u64, u64, MAX_MARKS, 0);

struct bio_timer {
	u64 queued_ns;
	u64 flags; /* the driver may change the bio's own */
	u64 service;
};

DEFINE_MAP(bio_timers, BPF_MAP_TYPE_HASH, u64, struct bio_timer, MAX_BIOS, 0);

struct disk_name {
	char text[DISK_NAME_SIZE];
};

DEFINE_MAP(failures, BPF_MAP_TYPE_HASH, struct disk_name, u64, MAX_FAILING_DISKS, 0);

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

static __always_inline struct disk_name name_of(struct gendisk *disk)
{
	struct disk_name name = {};

	bpf_core_read_str(name.text, sizeof(name.text), &disk->disk_name);
	return name;
}

static __always_inline bool has_target_name(struct gendisk *disk)
{
	struct disk_name name = name_of(disk);
	u32 path_at = config.target.path_at, matched = 0;

	for (u32 i = 0; i < DISK_NAME_SIZE; i++) {
		char letter = name.text[i];

		if (path_at && matched == path_at &&
		    (i == path_at ? letter == 'c' : letter >= '0' && letter <= '9' && i > path_at))
			continue;
		if (letter != config.target.name[matched++ % DISK_NAME_SIZE])
			return false;
		if (!letter)
			break;
	}
	return true;
}

static __always_inline bool is_target_disk(struct gendisk *disk)
{
	if (config.target.name[0])
		return has_target_name(disk);
	return !config.target.device || device_of(disk) == config.target.device;
}

static __always_inline bool is_on_target_disk(struct request *request)
{
	struct gendisk *disk = disk_of_request(request);

	return disk && (READ_TYPED(request, cmd_flags) & REQ_OP_MASK) < FIRST_PASSTHROUGH_OP &&
	       is_target_disk(disk);
}

static __always_inline bool is_target_sector(u64 sector)
{
	return !config.target.sector_count ||
	       sector - config.target.first_sector < config.target.sector_count;
}

/* A flush is of the whole disk. */
static __always_inline bool is_on_target_sectors(struct request *request)
{
	return is_target_sector(READ_TYPED(request, __sector)) || is_flush(request);
}

static __always_inline void mark(const void *object, u64 service)
{
	bpf_map_update_elem(&marks, &object, &service, BPF_ANY);
}

static __always_inline bool find_mark(const void *object, u64 *service)
{
	const u64 *found = bpf_map_lookup_elem(&marks, &object);

	if (found)
		*service = *found;
	return found;
}

static __always_inline bool take_mark(const void *object, u64 *service)
{
	/* The look-up takes no lock, and most I/O is someone else's. */
	return find_mark(object, service) && !bpf_map_delete_elem(&marks, &object);
}

/* Whether an accepted task submitted it. */
static __always_inline bool find_submitter(struct request *request, u64 *service)
{
	struct gendisk *disk = disk_of_request(request);
	struct bio *bio = READ_TYPED(request, bio);

	/* With no filter every flush counts, and for the service that asked for one last. */
	if (is_flush(request))
		return config.filter_tasks ? take_mark(disk, service) : find_mark(disk, service);
	if (!take_mark(bio, service))
		return false;
	/* A flush follows in place of a forced write that the device cannot do. */
	if (READ_TYPED(bio, bi_opf) & ~READ_TYPED(request, cmd_flags) & config.abi.fua_flag)
		mark(disk, *service);
	return true;
}

static __always_inline bool is_wanted(struct request *request, u64 *service)
{
	if (!is_on_target_sectors(request))
		return false;
	if (!config.filter_tasks && !config.by_service)
		return true;
	return find_submitter(request, service) || !config.filter_tasks;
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

static __always_inline struct slot *claim_slot(struct request *request)
{
	struct slot *slot = slot_for(request);

	if (slot && !slot->request)
		slot->request = (u64)request;
	return slot;
}

/* When the kernel made the request, or 0: it does not note that while queue/iostats is off. */
static __always_inline u64 noted_creation_ns(struct request *request)
{
	bool is_stale = config.abi.accounted_flag && !is_flush(request) &&
			!(READ_TYPED(request, rq_flags) & config.abi.accounted_flag);

	return is_stale ? 0 : READ_TYPED(request, start_time_ns);
}

static __always_inline void note_creation(struct request *request)
{
	u64 address = (u64)request;

	if (noted_creation_ns(request) || !is_on_target_disk(request))
		return;

	struct slot *slot = claim_slot(request);

	if (!slot)
		return;

	struct io_timer fresh = { .created_ns = bpf_ktime_get_ns() };
	struct io_timer *timer = find_timer(slot, address);

	if (!timer)
		bpf_map_update_elem(&spilled, &address, &fresh, BPF_ANY);
	else if (!timer->requeued)
		timer->created_ns = fresh.created_ns;
}

SEC("tp_btf/block_io_start")
int BPF_PROG(on_create, struct request *request)
{
	note_creation(request);
	return 0;
}

/* The nearest thing, in a kernel that lacks the tracepoint above. */
SEC("tp_btf/block_rq_insert")
int on_insert(u64 *arguments)
{
	note_creation(argument_at(arguments, config.abi.insert_argument));
	return 0;
}

SEC("tp_btf/block_rq_issue")
int on_issue(u64 *arguments)
{
	struct request *request = argument_at(arguments, config.abi.issue_argument);
	u64 address = (u64)request;

	if (!is_on_target_disk(request))
		return 0;

	struct slot *slot = claim_slot(request);

	if (!slot)
		return 0;

	struct io_timer fresh = {}, *timer = find_timer(slot, address);

	if (!(timer && timer->requeued) && !is_wanted(request, &fresh.service)) {
		if (timer && io_timer__complete(timer, 0, 0))
			count_unpaired();
		return 0;
	}
	if (config.by_service && timer && !timer->requeued)
		timer->service = fresh.service;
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

static __always_inline void record(struct gendisk *disk, u32 flags, u64 service, u64 start_ns)
{
	u64 group = 0;

	if (config.by_disk)
		group = (u64)device_of(disk) << BIOLATENCY_DEVICE_SHIFT;
	if (config.by_flags)
		group |= flags & config.abi.named_flags;
	hist_record_for(service, group, config.by_disk ? disk->disk_name : NULL,
			bpf_ktime_get_ns() - start_ns);
}

static __always_inline void count_failure(struct request *request, u8 error, u32 bytes)
{
	/* A write that needed a flush ends a second time, with no bytes. */
	if (error == BLK_STS_NOTSUPP || error == BLK_STS_AGAIN || error == (u8)-EOPNOTSUPP ||
	    error == (u8)-EAGAIN || (!bytes && !is_flush(request)))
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

/* Whether a request that ends without a time of issue should have had one. */
static __always_inline bool was_issued_unseen(struct request *request, u8 error, u32 bytes,
					      u64 created_ns)
{
	return !config.filter_tasks && !error && (bytes || is_flush(request)) &&
	       bytes >= READ_TYPED(request, __data_len) &&
	       created_ns > (config.include_earlier ? 0 : recording.start_ns) &&
	       is_on_target_sectors(request);
}

SEC("tp_btf/block_rq_complete")
int BPF_PROG(on_complete, struct request *request, u8 error, u32 bytes)
{
	u64 address = (u64)request, start_ns = 0, service = 0;

	if (!is_on_target_disk(request))
		return 0;

	struct slot *slot = slot_for(request);

	if (!slot)
		return 0;

	struct io_timer *timer = find_timer(slot, address);
	u64 created_ns = noted_creation_ns(request);

	if (timer) {
		created_ns = created_ns ?: timer->created_ns;
		service = timer->service;
		start_ns = io_timer__complete(timer, bytes, READ_TYPED(request, __data_len));
		if (!timer->issue_ns && slot->request != address)
			bpf_map_delete_elem(&spilled, &address);
	}
	if (!is_recording())
		return 0;
	if (config.count_failures && error)
		count_failure(request, error, bytes);
	if (!start_ns) {
		if (!was_issued_unseen(request, error, bytes, created_ns))
			return 0;
		/* The kernel notes the issue too, if writeback throttling or the like needs it. */
		start_ns = READ_TYPED(request, io_start_time_ns);
	}
	if (config.include_queued && created_ns && (!start_ns || created_ns < start_ns))
		start_ns = created_ns;
	if (start_ns)
		record(disk_of_request(request), READ_TYPED(request, cmd_flags), service, start_ns);
	else
		loss_add(LOSS_UNPAIRED, 1);
	return 0;
}

/* Writeback and throttled I/O come from kernel threads, and carry their owner's cgroup. */
static __always_inline bool is_owned_by_target_cgroup(struct bio *bio)
{
	if (!bpf_core_field_exists(bio->bi_blkg) || !filter_tests_cgroups() ||
	    filter_config.ids != FILTER_IDS_NONE || filter_config.comm_mask[0])
		return false;

	struct cgroup *cgroup = BPF_CORE_READ(bio, bi_blkg, blkcg, css.cgroup);

	return cgroup && filter_accepts_cgroup(cgroup);
}

static __always_inline bool runs_within(struct cgroup *ancestor)
{
	struct task_struct *task = current_task_untyped();
	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);

	for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup && cgroup != ancestor; depth++)
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	return cgroup == ancestor;
}

/*
 * The cgroup that is charged, where another task writes for it. Otherwise the running task says
 * more, since the charge stops at the lowest cgroup that has the I/O controller.
 */
static __always_inline u64 service_of(struct bio *bio)
{
	if (!config.by_service || !bpf_core_field_exists(bio->bi_blkg))
		return service_key_current();

	struct task_struct *task = current_task_untyped();
	struct cgroup *cgroup = BPF_CORE_READ(bio, bi_blkg, blkcg, css.cgroup);
	u64 charged = service_key_of_io(cgroup);

	if (charged && (CGROUP_KEY_HIERARCHY(charged) ? BPF_CORE_READ(task, flags) & PF_KTHREAD
						      : !runs_within(cgroup)))
		return charged;
	return service_key_current();
}

static __always_inline void judge_first_bio(struct bio *bio)
{
	struct gendisk *disk = disk_of_bio(bio);
	u64 service;

	if (!is_target_disk(disk))
		return;
	if (config.filter_tasks && !filter_accepts_current() && !is_owned_by_target_cgroup(bio)) {
		/* Left by a bio that had this address, and was merged away. */
		take_mark(bio, &service);
		return;
	}
	service = service_of(bio);
	mark(bio, service);
	if (READ_TYPED(bio, bi_opf) & config.abi.preflush_flag)
		mark(disk, service);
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

SEC("tp_btf/block_bio_queue")
int on_bio_queue(u64 *arguments)
{
	struct bio *bio = argument_at(arguments, config.abi.queue_argument);
	u64 address = (u64)bio;
	u32 flags = READ_TYPED(bio, bi_opf);
	bool is_only_flush = flags & config.abi.preflush_flag && !READ_TYPED(bio, bi_iter.bi_size);

	/* An earlier bio had this address, and its end was missed. */
	if (bpf_map_lookup_elem(&bio_timers, &address) &&
	    !bpf_map_delete_elem(&bio_timers, &address))
		count_unpaired();
	if (!is_target_disk(disk_of_bio(bio)) ||
	    !(is_only_flush || is_target_sector(READ_TYPED(bio, bi_iter.bi_sector))) ||
	    (config.filter_tasks && !filter_accepts_current() && !is_owned_by_target_cgroup(bio)))
		return 0;

	struct bio_timer timer = { bpf_ktime_get_ns(), is_only_flush ? config.abi.flush_op : flags,
				   service_of(bio) };

	if (bpf_map_update_elem(&bio_timers, &address, &timer, BPF_ANY))
		count_unpaired();
	return 0;
}

SEC("tp_btf/block_bio_complete")
int BPF_PROG(on_bio_complete, struct request_queue *queue, struct bio *bio)
{
	u64 address = (u64)bio;
	struct bio_timer *timer = bpf_map_lookup_elem(&bio_timers, &address);

	if (!timer)
		return 0;
	if (is_recording())
		record(disk_of_bio(bio), timer->flags, timer->service, timer->queued_ns);
	bpf_map_delete_elem(&bio_timers, &address);
	return 0;
}
