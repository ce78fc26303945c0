/* Times each request from its creation and its issue to its completion. */
#pragma once

#include "bpf/abi/block/io_timer.h"
#include "bpf/lib/block/failures.bpf.h"
#include "bpf/lib/block/submitters.bpf.h"

#define SLOT_BITS 13
#define MAX_SPILLED_REQUESTS 8192

struct timed_request {
	struct io_timer timer;
	struct submitter submitter; /* while the timer has an issue */
};

struct slot {
	u64 request; /* its address */
	struct timed_request timed;
};

/*
 * A driver makes its requests once and reuses them. So the first to ask for a slot keeps it, and
 * its I/O then needs no lock and no hash map. Other requests are spilled to one while they are in
 * flight.
 */
DEFINE_MAP(slots, BPF_MAP_TYPE_ARRAY, u32, struct slot, 1 << SLOT_BITS, 0);
DEFINE_MAP(spilled, BPF_MAP_TYPE_HASH, u64, struct timed_request, MAX_SPILLED_REQUESTS, 0);

static __always_inline struct slot *slot_for(struct request *request)
{
	return array_at(&slots, hash_of_pointer(request, SLOT_BITS));
}

static __always_inline struct timed_request *find_timed(struct slot *slot, u64 request)
{
	return slot->request == request ? &slot->timed : bpf_map_lookup_elem(&spilled, &request);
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

	struct timed_request fresh = { .timer.created_ns = bpf_ktime_get_ns() };
	struct timed_request *timed = find_timed(slot, address);

	if (!timed)
		bpf_map_update_elem(&spilled, &address, &fresh, BPF_ANY);
	else if (!timed->timer.requeued)
		timed->timer.created_ns = fresh.timer.created_ns;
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

	struct timed_request fresh = {}, *timed = find_timed(slot, address);
	bool is_requeued = timed && timed->timer.requeued;

	if (!is_requeued && !is_wanted(request, &fresh.submitter)) {
		if (timed && io_timer__complete(&timed->timer, 0, 0))
			count_unpaired();
		return 0;
	}
	if (config.wants_submitters && timed && !is_requeued)
		timed->submitter = fresh.submitter;
	if (!io_timer__issue(timed ? &timed->timer : &fresh.timer, bpf_ktime_get_ns()))
		count_unpaired();
	/* With no task filter, the completion finds that it has no timer, and counts the loss. */
	if (!timed && bpf_map_update_elem(&spilled, &address, &fresh, BPF_ANY) &&
	    config.filter_tasks)
		count_unpaired();
	return 0;
}

SEC("tp_btf/block_rq_requeue")
int on_requeue(u64 *arguments)
{
	struct request *request = argument_at(arguments, config.abi.requeue_argument);
	struct slot *slot = slot_for(request);
	struct timed_request *timed = slot ? find_timed(slot, (u64)request) : NULL;

	if (timed)
		io_timer__requeue(&timed->timer);
	return 0;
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
	u64 address = (u64)request;

	if (!is_on_target_disk(request))
		return 0;

	struct slot *slot = slot_for(request);

	if (!slot)
		return 0;

	struct timed_request *timed = find_timed(slot, address);
	struct ended_io io = { .created_ns = noted_creation_ns(request) };
	u32 earlier_bytes = 0, left_bytes = READ_TYPED(request, __data_len);

	if (timed) {
		io.created_ns = io.created_ns ?: timed->timer.created_ns;
		earlier_bytes = timed->timer.done_bytes;
		io.issue_ns = io_timer__complete(&timed->timer, bytes, left_bytes);
		if (io.issue_ns)
			io.submitter = timed->submitter;
		if (!timed->timer.issue_ns && slot->request != address)
			bpf_map_delete_elem(&spilled, &address);
	}
	if (!is_recording())
		return 0;
	if (config.count_failures && error)
		count_failure(request, error, bytes);
	if (!io.issue_ns) {
		if (!was_issued_unseen(request, error, bytes, io.created_ns))
			return 0;
		/* The kernel notes the issue too, if writeback throttling or the like needs it. */
		io.issue_ns = READ_TYPED(request, io_start_time_ns);
	}
	io.disk_name = disk_of_request(request)->disk_name;
	io.device = device_of(disk_of_request(request));
	io.flags = READ_TYPED(request, cmd_flags);
	io.bytes = earlier_bytes + left_bytes;
	io.sector = io.bytes ? READ_TYPED(request, __sector) - (earlier_bytes >> SECTOR_SHIFT) : 0;
	io.has_failed = is_fault(error);
	io_ended(&io);
	return 0;
}
