/* Who asked for an I/O. */
#pragma once

#include "bpf/lib/block/disks.bpf.h"
#include "bpf/lib/target/filter.bpf.h"

#define MAX_MARKS 16384

/*
 * A request is often issued by a kernel thread, so its task is judged earlier, at its first
 * bio. The keys are the addresses of accepted bios, and of disks that an accepted task wants
 * flushed.
 */
DEFINE_MAP(marks, BPF_MAP_TYPE_LRU_HASH, u64, struct submitter, MAX_MARKS, 0);

static __always_inline void mark(const void *object, const struct submitter *submitter)
{
	bpf_map_update_elem(&marks, &object, submitter, BPF_ANY);
}

static __always_inline bool find_mark(const void *object, struct submitter *submitter)
{
	const struct submitter *found = bpf_map_lookup_elem(&marks, &object);

	if (found)
		*submitter = *found;
	return found;
}

static __always_inline bool take_mark(const void *object, struct submitter *submitter)
{
	/* The look-up takes no lock, and most I/O is someone else's. */
	return find_mark(object, submitter) && !bpf_map_delete_elem(&marks, &object);
}

/* Whether an accepted task submitted it. */
static __always_inline bool find_submitter(struct request *request, struct submitter *submitter)
{
	struct gendisk *disk = disk_of_request(request);
	struct bio *bio = READ_TYPED(request, bio);

	/* With no filter every flush counts, and for the service that asked for one last. */
	if (is_flush(request))
		return config.filter_tasks ? take_mark(disk, submitter)
					   : find_mark(disk, submitter);
	if (!take_mark(bio, submitter))
		return false;
	/* A flush follows in place of a forced write that the device cannot do. */
	if (READ_TYPED(bio, bi_opf) & ~READ_TYPED(request, cmd_flags) & config.abi.fua_flag)
		mark(disk, submitter);
	return true;
}

static __always_inline bool is_wanted(struct request *request, struct submitter *submitter)
{
	if (!is_on_target_sectors(request))
		return false;
	if (!config.filter_tasks && !config.wants_submitters)
		return true;
	return find_submitter(request, submitter) || !config.filter_tasks;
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
	if (!filter_config.per_service || !bpf_core_field_exists(bio->bi_blkg))
		return service_key_current();

	struct task_struct *task = current_task_untyped();
	struct cgroup *cgroup = BPF_CORE_READ(bio, bi_blkg, blkcg, css.cgroup);
	u64 charged = service_key_of_io(cgroup);

	if (charged && (CGROUP_KEY_HIERARCHY(charged) ? BPF_CORE_READ(task, flags) & PF_KTHREAD
						      : !runs_within(cgroup)))
		return charged;
	return service_key_current();
}

static __always_inline bool is_from_target(struct bio *bio)
{
	return !config.filter_tasks || filter_accepts_current() || is_owned_by_target_cgroup(bio);
}

static __always_inline void judge_first_bio(void *ctx, struct bio *bio)
{
	struct gendisk *disk = disk_of_bio(bio);
	struct submitter submitter = {};

	if (!is_target_disk(disk))
		return;
	if (!is_from_target(bio)) {
		/* Left by a bio that had this address, and was merged away. */
		take_mark(bio, &submitter);
		return;
	}
	submitter.service = service_of(bio);
	submitter_note(ctx, &submitter);
	mark(bio, &submitter);
	if (READ_TYPED(bio, bi_opf) & config.abi.preflush_flag)
		mark(disk, &submitter);
}

SEC("tp_btf/block_getrq")
int on_new_request(u64 *arguments)
{
	judge_first_bio(arguments, argument_at(arguments, config.abi.getrq_argument));
	return 0;
}

SEC("tp_btf/block_bio_frontmerge")
int on_front_merge(u64 *arguments)
{
	judge_first_bio(arguments, argument_at(arguments, config.abi.merge_argument));
	return 0;
}
