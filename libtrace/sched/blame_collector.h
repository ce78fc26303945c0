/* Sets up bpf/lib/sched/blame.bpf.h, and gives what it books to each interval's histograms. */
#pragma once

#include "bpf/abi/sched/blame.h"
#include "libtrace/hist/hist_collector.h"

struct blame_bpf {
	struct bpf_program *on_move;
	struct bpf_map *histories, *tallies, *shared, *spare, *carried;
	volatile __u64 *without_room_ns;
	volatile __u32 *side;
};
#define BLAME_BPF(skel)                                                                            \
	((struct blame_bpf){ (skel)->progs.on_move, (skel)->maps.cpu_histories,                    \
			     (skel)->maps.blame_tallies, (skel)->maps.blame_shared,                \
			     (skel)->maps.blame_spare, (skel)->maps.blame_carried,                 \
			     (skel)->bss->blame_without_room_ns, &(skel)->bss->hist_side })

struct blame_collector;

/*
 * A part, to be made after run_queue__new(). `pairs` is the room for pairs of a group and a holder,
 * or 0 for the default. Reports its failure, and then returns NULL with errno.
 */
struct blame_collector *blame_collector__new(struct session *session, struct blame_bpf bpf,
					     uint32_t pairs);

/* A hist_tool's `prepare`, given the collector. The blame's strings last until the next call. */
int blame_collector__take(struct hist_interval *interval, void *self);
