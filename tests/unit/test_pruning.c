#include <stdlib.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/kern/pruning.h"
#include "tests/unit/unit.h"

#define OPTIONS_FD 7
#define INPUT_FD 8
#define MAP_BYTES 16

#define INSN(code, result, source, offset, constant)                                               \
	((struct bpf_insn){ code, result, source, offset, constant })
#define MOVE(result, constant) INSN(BPF_ALU64 | BPF_MOV, result, 0, 0, constant)
#define ADDRESS(result, fd)                                                                        \
	INSN(INSN_WIDE_LOAD, result, BPF_PSEUDO_MAP_VALUE, 0, fd), INSN(0, 0, 0, 0, 0)
#define LOAD(size, result, source, offset)                                                         \
	INSN(BPF_LDX | BPF_MEM | (size), result, source, offset, 0)
#define IF_ZERO(tested, offset) INSN(BPF_JMP | BPF_JEQ, tested, 0, offset, 0)
#define CALL(offset) INSN(INSN_CALL, 0, BPF_PSEUDO_CALL, 0, offset)
#define EXIT INSN(INSN_EXIT, 0, 0, 0, 0)

/* The options, and then a map that may change. An address is an offset in here. */
static uint8_t memory[2 * MAP_BYTES];
static const struct frozen_data options = { OPTIONS_FD, memory, MAP_BYTES };

static void expect(const struct bpf_insn *insns, size_t count, const struct bpf_insn *wanted,
		   size_t wanted_count)
{
	struct pruned_program pruned;

	assert_int_equal(pruning__shorten(insns, count, &options, &pruned), wanted != NULL);
	assert_int_equal(pruned.count, wanted_count);
	if (wanted)
		assert_memory_equal(pruned.insns, wanted, wanted_count * sizeof(*wanted));
	free(pruned.insns);
	free(pruned.places);
}

static void an_option_takes_its_test_and_a_function_with_it(void **state)
{
	struct bpf_insn program[] = { ADDRESS(1, OPTIONS_FD),
				      LOAD(BPF_B, 0, 1, 3),
				      IF_ZERO(0, 1),
				      CALL(3),
				      MOVE(1, 5),
				      CALL(3),
				      EXIT,
				      MOVE(0, 1),
				      EXIT,
				      MOVE(0, 2),
				      EXIT };
	const struct bpf_insn off[] = { MOVE(1, 5), CALL(1), EXIT, MOVE(0, 2), EXIT };

	memory[3] = 0;
	expect(program, ARRAY_SIZE(program), off, ARRAY_SIZE(off));
	program[0].imm = INPUT_FD;
	expect(program, ARRAY_SIZE(program), program, ARRAY_SIZE(program));
}

static void what_an_atomic_fetches_is_not_known(void **state)
{
	const struct bpf_insn program[] = { MOVE(0, 0),
					    INSN(BPF_STX | BPF_ATOMIC | BPF_DW, 1, 0, 0, BPF_XCHG),
					    IF_ZERO(0, 1), MOVE(0, 1), EXIT };

	expect(program, ARRAY_SIZE(program), program, ARRAY_SIZE(program));
}

static void a_program_that_cannot_be_followed_is_left_alone(void **state)
{
	expect((struct bpf_insn[]){ IF_ZERO(1, 1), EXIT }, 2, NULL, 0);
	expect((struct bpf_insn[]){ EXIT, MOVE(0, 0) }, 2, NULL, 0);
}

static void a_program_with_a_newer_instruction_is_left_alone(void **state)
{
	const struct bpf_insn newer[] = {
		INSN(BPF_JMP32 | BPF_JA, 0, 0, 0, 0),		     /* gotol */
		INSN(INSN_GOTO | BPF_X, 1, 0, 0, 0),		     /* gotox */
		INSN(INSN_GOTO, 0, 1, 0, 0),			     /* a goto with a flag */
		INSN(BPF_JMP | 0xe0, 0, 0, 0, 0),		     /* may_goto */
		INSN(INSN_CALL | BPF_X, 1, 0, 0, 0),		     /* callx */
		INSN(BPF_ALU64 | BPF_MOV | BPF_X, 0, 1, 8, 0),	     /* movsx */
		INSN(BPF_LDX | 0x80 | BPF_B, 0, 1, 0, 0),	     /* ldsx */
		INSN(BPF_STX | BPF_ATOMIC | BPF_DW, 0, 1, 0, 0x100), /* load_acquire */
		INSN(BPF_ST | BPF_MEM | BPF_DW, MAX_BPF_REG, 0, -8, 0),
	};

	for (size_t i = 0; i < ARRAY_SIZE(newer); i++)
		expect((struct bpf_insn[]){ MOVE(0, 0), newer[i], EXIT }, 3, NULL, 0);
}

static uint64_t calculate(int operation, uint64_t a, uint64_t b, int bits)
{
	const uint64_t results[] = { [BPF_ADD] = a + b,		[BPF_SUB] = a - b,
				     [BPF_OR] = a | b,		[BPF_AND] = a & b,
				     [BPF_LSH] = a << b % bits, [BPF_RSH] = a >> b % bits,
				     [BPF_XOR] = a ^ b,		[BPF_MOV] = b };

	return bits == 32 ? (uint32_t)results[operation] : results[operation];
}

static bool holds(int test, uint64_t a, uint64_t b, int bits)
{
	int64_t x = bits == 32 ? (int32_t)a : (int64_t)a, y = bits == 32 ? (int32_t)b : (int64_t)b;
	const bool results[] = { [BPF_JA] = true,
				 [BPF_JEQ] = a == b,
				 [BPF_JNE] = a != b,
				 [BPF_JSET] = a & b,
				 [BPF_JGT] = a > b,
				 [BPF_JGE] = a >= b,
				 [BPF_JLT] = a<b, [BPF_JLE] = a <= b, [BPF_JSGT] = x> y,
				 [BPF_JSGE] = x >= y,
				 [BPF_JSLT] = x < y,
				 [BPF_JSLE] = x <= y };

	return results[test];
}

/* Every helper adds its first argument to the result, which stands for the program's effects. */
static uint64_t interpret(const struct bpf_insn *insn)
{
	uint64_t registers[MAX_BPF_REG] = {}, effects = 0;

	for (; insn->code != INSN_EXIT; insn++) {
		int class = BPF_CLASS(insn->code),
		    bits = class == BPF_ALU || class == BPF_JMP32 ? 32 : 64;
		uint64_t *result = &registers[insn->dst_reg], mask = UINT64_MAX >> (64 - bits);
		uint64_t b = insn->code & BPF_X ? registers[insn->src_reg] : (uint64_t)insn->imm;

		if (insn->code == INSN_WIDE_LOAD) {
			*result = insn++->imm == OPTIONS_FD ? 0 : MAP_BYTES;
		} else if (insn->code == INSN_CALL) {
			effects = effects * 31 + registers[1];
			for (int i = 0; i < BPF_REG_6; i++)
				registers[i] = effects % 3;
		} else if (class == BPF_LDX) {
			const uint8_t *bytes = memory + registers[insn->src_reg] + insn->off;

			*result = 0;
			memcpy(result, bytes,
			       BPF_SIZE(insn->code) == BPF_DW ? 8 : 4 >> BPF_SIZE(insn->code) / 8);
		} else if (insn__is_jump(insn)) {
			insn += holds(BPF_OP(insn->code), *result & mask, b & mask, bits)
					? insn->off
					: 0;
		} else {
			*result = calculate(BPF_OP(insn->code), *result & mask, b & mask, bits);
		}
	}
	return effects * 31 + registers[0];
}

#define ANY(...) ((int[]){ __VA_ARGS__ }[random() % ARRAY_SIZE(((int[]){ __VA_ARGS__ }))])
#define BODY_INSNS 24

static struct bpf_insn any_insn(int following)
{
	int result = ANY(0, 1, 6), source = ANY(0, 1, 6),
	    constant = ANY(0, 1, 2, -1, 31, 32, INT32_MIN);

	switch (random() % 7) {
	case 0:
	case 1:
		return LOAD(ANY(BPF_B, BPF_H, BPF_W, BPF_DW), result, ANY(8, 8, 9), ANY(0, 4, 8));
	case 2:
	case 3:
		return INSN(ANY(BPF_JMP, BPF_JMP32) | ANY(BPF_K, BPF_X) |
				    ANY(BPF_JEQ, BPF_JNE, BPF_JSET, BPF_JGT, BPF_JGE, BPF_JLT,
					BPF_JLE, BPF_JSGT, BPF_JSGE, BPF_JSLT, BPF_JSLE),
			    result, source, random() % (MIN(following, 5) + 1), constant);
	case 4:
		return INSN(INSN_CALL, 0, 0, 0, 1);
	default:
		return INSN(ANY(BPF_ALU, BPF_ALU64) | ANY(BPF_K, BPF_X) |
				    ANY(BPF_ADD, BPF_SUB, BPF_OR, BPF_AND, BPF_LSH, BPF_RSH,
					BPF_XOR, BPF_MOV),
			    result, source, 0, constant);
	}
}

static void fill(uint8_t *map)
{
	for (size_t i = 0; i < MAP_BYTES; i++)
		map[i] = ANY(0, 0, 0, 0, 0, 1, 0x80, 0xff);
}

static void random_loops_do_the_same_once_pruned(void **state)
{
	const struct bpf_insn start[] = { ADDRESS(8, OPTIONS_FD),
					  ADDRESS(9, INPUT_FD),
					  MOVE(0, 0),
					  MOVE(1, 0),
					  MOVE(6, 0),
					  MOVE(7, 0) };
	const struct bpf_insn end[] = { INSN(BPF_ALU64 | BPF_ADD, 7, 0, 0, 1),
					INSN(BPF_JMP | BPF_JLT, 7, 0, -BODY_INSNS - 2, 3), EXIT };
	struct bpf_insn program[ARRAY_SIZE(start) + BODY_INSNS + ARRAY_SIZE(end)];
	size_t given = 0, kept = 0;

	memcpy(program, start, sizeof(start));
	memcpy(program + ARRAY_SIZE(start) + BODY_INSNS, end, sizeof(end));
	for (int round = 0; round < 10000; round++) {
		struct pruned_program pruned;

		for (int i = 0; i < BODY_INSNS; i++)
			program[ARRAY_SIZE(start) + i] = any_insn(BODY_INSNS - 1 - i);
		fill(memory);
		assert_true(pruning__shorten(program, ARRAY_SIZE(program), &options, &pruned));
		for (int run = 0; run < 4; run++) {
			fill(memory + MAP_BYTES);
			assert_int_equal(interpret(pruned.insns), interpret(program));
		}
		given += ARRAY_SIZE(program);
		kept += pruned.count;
		free(pruned.insns);
		free(pruned.places);
	}
	assert_true(kept < given * 9 / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_option_takes_its_test_and_a_function_with_it),
		cmocka_unit_test(what_an_atomic_fetches_is_not_known),
		cmocka_unit_test(a_program_that_cannot_be_followed_is_left_alone),
		cmocka_unit_test(a_program_with_a_newer_instruction_is_left_alone),
		cmocka_unit_test(random_loops_do_the_same_once_pruned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
