/* Follows a BPF program with the values that are settled before it runs, such as its options. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

/* The value of a frozen map, which programs can only read. */
struct frozen_data {
	int fd;
	const void *bytes;
	size_t size;
};

#define INSN_WIDE_LOAD (BPF_LD | BPF_IMM | BPF_DW) /* takes two places */
#define INSN_GOTO (BPF_JMP | BPF_JA)
#define INSN_CALL (BPF_JMP | BPF_CALL)
#define INSN_EXIT (BPF_JMP | BPF_EXIT)

static inline bool insn__is_jump(const struct bpf_insn *insn)
{
	return (BPF_CLASS(insn->code) == BPF_JMP || BPF_CLASS(insn->code) == BPF_JMP32) &&
	       insn->code != INSN_CALL && insn->code != INSN_EXIT;
}

/* A call of one of the program's own functions, or the address of one. */
static inline bool insn__names_function(const struct bpf_insn *insn)
{
	return (insn->code == INSN_CALL && insn->src_reg == BPF_PSEUDO_CALL) ||
	       (insn->code == INSN_WIDE_LOAD && insn->src_reg == BPF_PSEUDO_FUNC);
}

/* For either of those, at the place `at`. */
static inline size_t insn__target(const struct bpf_insn *insn, size_t at)
{
	return at + 1 + (insn__is_jump(insn) ? insn->off : insn->imm);
}

/*
 * Writes the same program to `out`, place for place. A read of the data becomes a constant, and a
 * branch that can go only one way a goto. What cannot be reached is all zeroes. False for a program
 * with an instruction that this does not know, or a jump that it cannot follow.
 */
bool known_values__apply(const struct bpf_insn *insns, size_t count, const struct frozen_data *data,
			 struct bpf_insn *out);
