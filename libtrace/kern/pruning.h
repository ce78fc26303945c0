/*
 * Takes out of a program what this run's options and this kernel's types rule out. The verifier
 * would do so too, but most of its work grows with the size of what it is given.
 */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdint.h>

#include "libtrace/kern/known_values.h"

struct pruned_program {
	struct bpf_insn *insns;
	size_t count;
	uint32_t *places; /* by old place: the new one, or that of the next instruction kept */
};

/* False if the program must stay as it is. Free both arrays either way. */
bool pruning__shorten(const struct bpf_insn *insns, size_t count, const struct frozen_data *data,
		      struct pruned_program *ret_pruned);

/* For a program that libbpf has relocated and is about to load. Not for two threads at once. */
void pruning__apply(struct bpf_program *program, struct bpf_prog_load_opts *options);
