#include "libtrace/unwind/insn.h"

enum {
	FP = 29,
	LR = 30,
	SP = 31
};

#define NOP 0xd503201f

static uint32_t bits(uint32_t word, unsigned int low, unsigned int count)
{
	return (word >> low) & ((1U << count) - 1);
}

static int64_t signed_bits(uint32_t word, unsigned int low, unsigned int count)
{
	int64_t sign = 1LL << (count - 1);

	return (bits(word, low, count) ^ sign) - sign;
}

static void decode_flow(struct insn *insn, uint32_t word, uint64_t address)
{
	unsigned int low = 5, count = 0;

	if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
		insn->flow = word >> 31 ? INSN_CALL : INSN_JUMP;
		low = 0;
		count = 26;
	} else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
		insn->flow = INSN_BRANCH; /* b.cond, cbz, cbnz */
		count = 19;
	} else if ((word & 0x7e000000) == 0x36000000) { /* tbz, tbnz */
		insn->flow = INSN_BRANCH;
		count = 14;
	} else if ((word & 0xfe9f0000) == 0xd61f0000) { /* br, blr, ret, and their signed forms */
		static const enum insn_flow flows[] = { INSN_JUMP, INSN_CALL, INSN_RETURN,
							INSN_INVALID };

		insn->flow = flows[bits(word, 21, 2)];
	} else if ((word & 0xffe00000) == 0xd4200000 || word >> 16 == 0) { /* brk, udf */
		insn->flow = INSN_TRAP;
	} else if (word == NOP) {
		insn->flow = INSN_PADDING;
	}
	if (count)
		insn->target = address + (uint64_t)(signed_bits(word, low, count) * 4);
}

static void decode_arithmetic(struct insn *insn, uint32_t word)
{
	uint32_t to = bits(word, 0, 5), from = bits(word, 5, 5);
	int64_t sign = bits(word, 30, 1) ? -1 : 1;

	if ((word & 0xbf800000) == 0x91000000) { /* add and sub, with an immediate */
		int64_t value = sign * (bits(word, 10, 12) << (12 * bits(word, 22, 1)));

		if (to == FP && from == SP)
			insn__add(insn, INSN_FP_FROM_SP, 0, value);
		else if (to == SP && from == SP)
			insn__add(insn, INSN_ADD_SP, 0, value);
		else if (to == SP)
			insn__add(insn, from == FP ? INSN_SP_FROM_FP : INSN_LOSE_SP, 0, value);
	} else if ((word & 0xbfe0ffff) == 0x8b2063ff) { /* add and sub sp, sp, register */
		insn__add(insn, INSN_ADD_SCRATCH, bits(word, 16, 5), sign);
	} else if ((word & 0xbfe0001f) == 0x8b20001f || (word & 0xff80001f) == 0x9200001f) {
		insn__add(insn, INSN_LOSE_SP, 0, 0); /* any other add, sub or and into sp */
	} else if ((word & 0xffe00000) == 0xd2800000 && (to == 12 || to == 13 || to == 16)) {
		/* Where GCC puts a frame size that is too large for an immediate. */
		insn__add(insn, INSN_SET_SCRATCH, to, bits(word, 5, 16));
	}
}

struct transfer {
	bool is_load, is_general; /* of whole general registers */
	bool writes_back, is_post_indexed;
	int64_t offset;
	size_t count;
	uint32_t registers[2];
};

static bool decode_transfer(uint32_t word, struct transfer *ret)
{
	bool is_vector = bits(word, 26, 1);
	uint32_t size = word >> 30;

	*ret = (struct transfer){ .is_load = bits(word, 22, 1),
				  .is_general = !is_vector && size == 3,
				  .count = 1,
				  .registers = { bits(word, 0, 5), bits(word, 10, 5) } };
	if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
		ret->count = 2;
		ret->is_general = !is_vector && size == 2;
		ret->offset = signed_bits(word, 15, 7) * (4 << (is_vector ? size : size / 2));
		ret->writes_back = bits(word, 23, 1);
		ret->is_post_indexed = bits(word, 23, 2) == 1;
	} else if ((word & 0x3b200000) == 0x38000000) { /* ldr, str, with an unscaled offset */
		ret->offset = signed_bits(word, 12, 9);
		ret->writes_back = bits(word, 10, 1);
		ret->is_post_indexed = bits(word, 10, 2) == 1;
	} else if ((word & 0xff800000) == 0xf9000000) { /* with a scaled one */
		ret->offset = 8LL * bits(word, 10, 12);
	} else {
		return false;
	}
	return true;
}

static void add_transfer(struct insn *insn, const struct transfer *transfer, uint32_t base)
{
	bool moves_sp = base == SP && transfer->writes_back;
	int64_t offset = moves_sp ? 0 : transfer->offset;

	if (moves_sp && !transfer->is_post_indexed)
		insn__add(insn, INSN_ADD_SP, 0, transfer->offset);
	for (size_t i = 0; transfer->is_general && i < transfer->count; i++, offset += 8) {
		uint32_t reg = transfer->registers[i];

		if (base == SP && (reg == FP || reg == LR))
			insn__add(insn, transfer->is_load ? INSN_RESTORE : INSN_SAVE,
				  reg == FP ? INSN_FP : INSN_RA, offset);
		else if (reg == FP && transfer->is_load)
			insn__add(insn, INSN_LOSE_FP, 0, 0);
	}
	if (moves_sp && transfer->is_post_indexed)
		insn__add(insn, INSN_ADD_SP, 0, transfer->offset);
}

struct insn insn__decode_arm64(struct cursor code)
{
	struct insn insn = { .size = 4, .flow = INSN_NEXT };
	uint64_t address = code.address;
	uint32_t word = (uint32_t)cursor__unsigned(&code, 4);
	struct transfer transfer;

	if (code.failed) {
		insn.flow = INSN_INVALID;
		return insn;
	}
	decode_flow(&insn, word, address);
	if (decode_transfer(word, &transfer))
		add_transfer(&insn, &transfer, bits(word, 5, 5));
	else
		decode_arithmetic(&insn, word);
	return insn;
}
