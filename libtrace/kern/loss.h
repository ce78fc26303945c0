/* What a BPF object could not record. Every figure is a total since the start. */
#pragma once

#include <bpf/libbpf.h>
#include <stdint.h>

#include "bpf/abi/kern/loss.h"

uint64_t loss__read(const struct bpf_object *object, enum loss_kind kind);

/* Runs that the kernel skipped because they would have nested. Old kernels do not count them. */
uint64_t loss__skipped_runs(const struct bpf_program *program);
