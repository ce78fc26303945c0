/* What a BPF object could not record. Every figure is a total since the start. */
#pragma once

#include <bpf/libbpf.h>
#include <stdint.h>

#include "bpf/abi/kern/loss.h"

struct loss_bpf {
	const struct bpf_object *object;
	const struct bpf_map *counters;
};
#define LOSS_BPF(skel) ((struct loss_bpf){ (skel)->obj, (skel)->maps.loss_counters })

uint64_t loss__read(struct loss_bpf bpf, enum loss_kind kind);

/* Runs that the kernel skipped because they would have nested. Old kernels do not count them. */
uint64_t loss__skipped_runs(const struct bpf_program *program);
