/* Puts probes on the target's allocators, and takes them out when they outrun the budget. */
#pragma once

#include "libtrace/leak/allocator.h"
#include "libtrace/leak/blocks.h"
#include "libtrace/probe/follow/heirs.h"

struct heap_bpf {
	struct attach_bpf attach;
	struct follow_bpf follow;
	struct heirs_bpf heirs;
	struct bpf_program *on_mapping, *on_fault, *on_pages;
	struct bpf_map *alarm;
};
#define HEAP_BPF(skel)                                                                             \
	((struct heap_bpf){ { { [ATTACH_PERF] = { (skel)->progs.allocator_perf },                  \
				[ATTACH_UPROBES] = { (skel)->progs.allocator_uprobes },            \
				[ATTACH_SHARED] = { (skel)->progs.allocator_perf } },              \
			      (skel)->maps.probe_sites,                                            \
			      (skel)->maps.probe_places,                                           \
			      (skel)->maps.probe_stub_site,                                        \
			      &(skel)->rodata->probe_config },                                     \
			    FOLLOW_BPF(skel),                                                      \
			    HEIRS_BPF(skel),                                                       \
			    (skel)->progs.mapping_on_exit,                                         \
			    (skel)->progs.resident_on_fault,                                       \
			    (skel)->progs.resident_on_pages,                                       \
			    (skel)->maps.budget_alarm })

/*
 * Makes the parts that feed the blocks of processes. A target with no allocator that can be probed
 * has its resident set followed from the start. Reports its failure.
 */
int heap_probes__new(struct blocks *blocks, struct heap_bpf bpf,
		     const struct leak_options *options);
