/*
 * A machine instruction, reduced to what it does to control flow and to the stack frame. Debian's
 * decoders do not fit: Zydis has no static library, and Capstone 4 is eight times as slow, takes
 * 2 MB, and lacks many vector instructions.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/abi/unwind/arch.h"
#include "libtrace/unwind/cursor.h"

#define INSN_MAX_SIZE 15

enum insn_flow {
	INSN_NEXT,
	INSN_PADDING, /* a no-op */
	INSN_CALL,
	INSN_BRANCH, /* to the target or to the next instruction */
	INSN_JUMP,   /* from here on, none goes to the next instruction */
	INSN_RETURN,
	INSN_TRAP,
	INSN_INVALID,
};

/* The registers that a frame may save for the walk. */
enum insn_register {
	INSN_RA,
	INSN_FP,
	INSN_BX,
	INSN_REGISTER_COUNT,
};

enum insn_action {
	INSN_ADD_SP,	   /* sp += value */
	INSN_SP_FROM_FP,   /* sp = fp + value */
	INSN_FP_FROM_SP,   /* fp = sp + value */
	INSN_LOSE_SP,	   /* any other write to sp */
	INSN_LOSE_FP,	   /* fp is loaded through a register other than sp */
	INSN_SAVE,	   /* *(sp + value) = reg */
	INSN_RESTORE,	   /* reg = *(sp + value) */
	INSN_SET_SCRATCH,  /* arm64: the register numbered reg = value */
	INSN_ADD_SCRATCH,  /* arm64: sp += value * the register numbered reg */
	INSN_POP_SCRATCH,  /* x86-64: the register numbered reg = *sp */
	INSN_PUSH_SCRATCH, /* x86-64: *sp = the register numbered reg */
};

struct insn_effect {
	uint8_t action; /* enum insn_action */
	uint8_t reg;
	int32_t value;
};

struct insn {
	uint8_t size; /* at least 1, even if invalid */
	uint8_t effect_count;
	enum insn_flow flow;
	uint64_t target;	       /* 0 if it is indirect */
	struct insn_effect effects[3]; /* in order */
};

/* In place: to copy either just after it has been written stalls the CPU. */
void insn__read_x86(struct insn *insn, const struct cursor *bytes);
struct insn insn__decode_arm64(struct cursor code);

static inline struct insn insn__decode_x86(struct cursor code)
{
	struct insn insn;

	insn__read_x86(&insn, &code);
	return insn;
}

static inline struct insn insn__decode(struct cursor code)
{
	return ARCH_X86_64 ? insn__decode_x86(code) : insn__decode_arm64(code);
}

static inline void insn__add(struct insn *insn, enum insn_action action, unsigned int reg,
			     int64_t value)
{
	insn->effects[insn->effect_count++] =
		(struct insn_effect){ (uint8_t)action, (uint8_t)reg, (int32_t)value };
}

static inline bool insn__does(const struct insn *insn, enum insn_action action)
{
	for (size_t i = 0; i < insn->effect_count; i++)
		if (insn->effects[i].action == action)
			return true;
	return false;
}
