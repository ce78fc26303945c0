/* Takes what bpf/lib/hist/hist.bpf.h records, an interval at a time, losing nothing between. */
#pragma once

#include "bpf/abi/hist/hist_store.h"
#include "libtrace/base/table.h"
#include "libtrace/hist/blame.h"
#include "libtrace/hist/hist.h"
#include "libtrace/kern/loss.h"
#include "libtrace/session/session.h"

struct hist_bpf {
	struct bpf_map *cpus, *cpu_rows, *shared;
	__u32 *rows_per_cpu;
	volatile __u32 *side;
	struct loss_bpf loss;
};
#define HIST_BPF(skel)                                                                             \
	((struct hist_bpf){ (skel)->maps.hist_cpus, (skel)->maps.hist_cpu_rows,                    \
			    (skel)->maps.hist_shared, &(skel)->rodata->hist_rows_per_cpu,          \
			    &(skel)->bss->hist_side, LOSS_BPF(skel) })

/* How many groups to make room for. */
enum hist_scale {
	HIST_ONE_GROUP,
	HIST_FEW_GROUPS,  /* such as disks */
	HIST_MANY_GROUPS, /* such as threads */
};

/* As the program gave them to hist_record(). */
struct hist_id {
	uint64_t group, service;
};

struct hist_group {
	char name[HIST_NAME_SIZE]; /* untrusted; empty if the program gave none */
	struct hist hist;
	struct blame blame; /* none, unless a tool adds it */
};

/* All zeroes is an empty one. */
struct hist_interval {
	struct table groups;   /* from a struct hist_id to a struct hist_group */
	uint64_t without_room; /* events that the shared map could not take */
	uint64_t unpaired;     /* events whose start or end was missed */
};

void hist_interval__done(struct hist_interval *interval);
#define OWNED_INTERVAL __attribute__((cleanup(hist_interval__done)))

struct hist_collector;

/* A part. shared_rows is the room in the shared map, or 0 for what suits the scale. */
struct hist_collector *hist_collector__new(struct session *session, struct hist_bpf bpf,
					   enum hist_scale scale, uint32_t shared_rows);

/* Fills an empty interval with everything since the last call. Reports its failure. */
int hist_collector__take(struct hist_collector *collector, struct hist_interval *interval);

/* Adds up the groups whose services have one name, and leaves one key for each name. */
void hist_interval__merge_services(struct hist_interval *interval, struct session *session);

/* Says what the interval lost, if anything, and the remedy. */
void hist_collector__warn_of_loss(const struct hist_collector *collector,
				  const struct hist_interval *interval);
