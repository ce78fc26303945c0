#include "libtrace/kern/known_values.h"

#include <stdint.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

enum value_kind {
	VALUE_UNKNOWN,
	VALUE_NUMBER,
	VALUE_PLACE, /* an address in the frozen data, as an offset */
};

struct value {
	uint64_t bits;
	enum value_kind kind;
};

struct registers {
	struct value at[MAX_BPF_REG];
};

/* Where paths may meet. It holds what is true on all that have come so far. */
struct junction {
	uint64_t bits[MAX_BPF_REG];
	uint8_t kinds[MAX_BPF_REG];
	bool is_reached, is_due;
};

struct flow {
	const struct bpf_insn *insns;
	const struct frozen_data *data;
	struct bpf_insn *out;
	uint32_t *junction_at; /* by place: an index plus one, or 0 */
	struct junction *junctions;
};

static struct value number(uint64_t bits)
{
	return (struct value){ bits, VALUE_NUMBER };
}

static struct value operand_of(const struct bpf_insn *insn, const struct registers *registers)
{
	return BPF_SRC(insn->code) == BPF_X ? registers->at[insn->src_reg]
					    : number((int64_t)insn->imm);
}

/* Only what tests of options need. */
static struct value compute(const struct bpf_insn *insn, struct value left, struct value right)
{
	bool is_wide = BPF_CLASS(insn->code) == BPF_ALU64;
	uint64_t mask = is_wide ? UINT64_MAX : UINT32_MAX, a = left.bits & mask,
		 b = right.bits & mask;
	int operation = BPF_OP(insn->code);

	if (is_wide && operation == BPF_MOV)
		return right;
	if (is_wide && operation == BPF_ADD && left.kind == VALUE_PLACE &&
	    right.kind == VALUE_NUMBER)
		return (struct value){ a + b, VALUE_PLACE };
	if (right.kind != VALUE_NUMBER || (operation != BPF_MOV && left.kind != VALUE_NUMBER))
		return (struct value){};

	bool can_shift = b < (is_wide ? 64 : 32);

	switch (operation) {
	case BPF_MOV:
		return number(b);
	case BPF_ADD:
		return number((a + b) & mask);
	case BPF_AND:
		return number(a & b);
	case BPF_OR:
		return number(a | b);
	case BPF_XOR:
		return number(a ^ b);
	case BPF_LSH:
		return can_shift ? number(a << b & mask) : (struct value){};
	case BPF_RSH:
		return can_shift ? number(a >> b) : (struct value){};
	default:
		return (struct value){};
	}
}

enum verdict {
	NOT_TAKEN,
	TAKEN,
	EITHER
};

static enum verdict decide(const struct bpf_insn *insn, struct value left, struct value right)
{
	if (insn->code == INSN_GOTO)
		return TAKEN;
	if (left.kind != VALUE_NUMBER || right.kind != VALUE_NUMBER)
		return EITHER;

	/* With its bits at the top, a half compares as a whole word does. */
	int shift = BPF_CLASS(insn->code) == BPF_JMP32 ? 32 : 0;
	uint64_t a = left.bits << shift, b = right.bits << shift;

	switch (BPF_OP(insn->code)) {
	case BPF_JEQ:
		return a == b;
	case BPF_JNE:
		return a != b;
	case BPF_JSET:
		return (a & b) != 0;
	case BPF_JGT:
		return a > b;
	case BPF_JGE:
		return a >= b;
	case BPF_JLT:
		return a < b;
	case BPF_JLE:
		return a <= b;
	case BPF_JSGT:
		return (int64_t)a > (int64_t)b;
	case BPF_JSGE:
		return (int64_t)a >= (int64_t)b;
	case BPF_JSLT:
		return (int64_t)a < (int64_t)b;
	case BPF_JSLE:
		return (int64_t)a <= (int64_t)b;
	default:
		return EITHER;
	}
}

static struct value load(const struct frozen_data *data, const struct bpf_insn *insn,
			 struct value address)
{
	static const uint8_t sizes[] = { [BPF_B] = 1, [BPF_H] = 2, [BPF_W] = 4, [BPF_DW] = 8 };
	uint64_t offset = address.bits + insn->off, size = sizes[BPF_SIZE(insn->code)], bits = 0;

	if (address.kind != VALUE_PLACE || offset > data->size || size > data->size - offset)
		return (struct value){};
	memcpy(&bits, (const char *)data->bytes + offset, size); /* little-endian */
	return number(bits);
}

static struct value load_wide(const struct frozen_data *data, const struct bpf_insn *insn)
{
	uint64_t high = (uint32_t)insn[1].imm;

	if (insn->src_reg == BPF_PSEUDO_MAP_VALUE && insn->imm == data->fd)
		return (struct value){ high, VALUE_PLACE };
	return insn->src_reg ? (struct value){} : number(high << 32 | (uint32_t)insn->imm);
}

static void arrive(struct flow *flow, size_t at, const struct registers *registers)
{
	struct junction *junction = &flow->junctions[flow->junction_at[at] - 1];

	for (size_t i = 0; i < MAX_BPF_REG; i++) {
		struct value value = registers->at[i];

		if (!junction->is_reached) {
			junction->bits[i] = value.bits;
			junction->kinds[i] = value.kind;
			junction->is_due = true;
		} else if (junction->kinds[i] != VALUE_UNKNOWN &&
			   (junction->kinds[i] != value.kind || junction->bits[i] != value.bits)) {
			junction->kinds[i] = VALUE_UNKNOWN;
			junction->is_due = true;
		}
	}
	junction->is_reached = true;
}

static bool follow_jump(struct flow *flow, size_t at, const struct registers *registers)
{
	const struct bpf_insn *insn = &flow->insns[at];
	enum verdict verdict =
		decide(insn, registers->at[insn->dst_reg], operand_of(insn, registers));

	if (verdict != NOT_TAKEN)
		arrive(flow, insn__target(insn, at), registers);
	if (verdict != EITHER)
		flow->out[at] =
			(struct bpf_insn){ INSN_GOTO,
					   .off = (int16_t)(verdict == TAKEN ? insn->off : 0) };
	return verdict != TAKEN;
}

static bool is_small(struct value value)
{
	return value.kind == VALUE_NUMBER && value.bits <= INT32_MAX;
}

static struct bpf_insn with_constant(int operation, const struct bpf_insn *insn, struct value value)
{
	return (struct bpf_insn){ BPF_ALU64 | operation, insn->dst_reg,
				  .imm = (int32_t)value.bits };
}

/* Returns whether the next instruction can follow. */
static bool step(struct flow *flow, size_t at, struct registers *registers)
{
	const struct bpf_insn *insn = &flow->insns[at];
	struct value *result = &registers->at[insn->dst_reg];
	int class = BPF_CLASS(insn->code);

	flow->out[at] = *insn;
	if (insn__names_function(insn))
		arrive(flow, insn__target(insn, at), &(struct registers){});
	if (insn__is_jump(insn))
		return follow_jump(flow, at, registers);
	if (class == BPF_ALU || class == BPF_ALU64) {
		struct value operand = operand_of(insn, registers);

		/* So a field's offset, which libbpf has put in a register, needs none. */
		if (insn->code == (BPF_ALU64 | BPF_ADD | BPF_X) && is_small(operand))
			flow->out[at] = with_constant(BPF_ADD, insn, operand);
		*result = compute(insn, *result, operand);
	} else if (class == BPF_LDX) {
		*result = load(flow->data, insn, registers->at[insn->src_reg]);
		if (is_small(*result))
			flow->out[at] = with_constant(BPF_MOV, insn, *result);
	} else if (insn->code == INSN_WIDE_LOAD) {
		*result = load_wide(flow->data, insn);
		flow->out[at + 1] = insn[1];
	} else if (insn->code == INSN_CALL) {
		memset(registers->at, 0, BPF_REG_6 * sizeof(struct value));
	} else if (BPF_MODE(insn->code) == BPF_ATOMIC) {
		*result = registers->at[insn->src_reg] = registers->at[BPF_REG_0] =
			(struct value){};
	}
	return insn->code != INSN_EXIT;
}

static size_t width_of(const struct bpf_insn *insn)
{
	return insn->code == INSN_WIDE_LOAD ? 2 : 1;
}

/* From a junction to the next. Less is known each time, so the last visit's output stands. */
static void follow(struct flow *flow, size_t at, struct junction *junction)
{
	struct registers registers = {};

	junction->is_due = false;
	for (size_t i = 0; i < MAX_BPF_REG; i++)
		registers.at[i] = (struct value){ junction->bits[i], junction->kinds[i] };
	while (step(flow, at, &registers)) {
		at += width_of(&flow->insns[at]);
		if (flow->junction_at[at]) {
			arrive(flow, at, &registers);
			return;
		}
	}
}

/* Only what -mcpu=v3 gives. A newer instruction may jump, or set registers, in ways of its own. */
static bool is_understood(const struct bpf_insn *insn)
{
	int operation = BPF_OP(insn->code), mode = BPF_MODE(insn->code);

	switch (BPF_CLASS(insn->code)) {
	case BPF_ALU:
	case BPF_ALU64:
		return operation <= BPF_END && !insn->off;
	case BPF_JMP:
	case BPF_JMP32:
		if (operation == BPF_JA)
			return insn->code == INSN_GOTO && !insn->src_reg && !insn->imm;
		if (operation == BPF_CALL || operation == BPF_EXIT)
			return !insn__is_jump(insn) && insn->src_reg <= BPF_PSEUDO_KFUNC_CALL;
		return operation <= BPF_JSLE;
	case BPF_LD:
		return insn->code == INSN_WIDE_LOAD && insn->src_reg <= BPF_PSEUDO_FUNC;
	case BPF_STX:
		return mode == BPF_MEM ||
		       (mode == BPF_ATOMIC && (uint32_t)insn->imm <= BPF_CMPXCHG);
	default:
		return mode == BPF_MEM;
	}
}

/* Returns how many there are, or 0 if a path leaves the program or cannot be followed. */
static uint32_t number_junctions(const struct bpf_insn *insns, size_t count, uint32_t *junction_at)
{
	uint32_t junctions = junction_at[0] = 1;

	for (size_t at = 0; at < count; at += width_of(&insns[at])) {
		const struct bpf_insn *insn = &insns[at];

		if (!is_understood(insn) || insn->dst_reg >= MAX_BPF_REG ||
		    insn->src_reg >= MAX_BPF_REG)
			return 0;
		if (insn->code != INSN_GOTO && insn->code != INSN_EXIT &&
		    at + width_of(insn) >= count)
			return 0;
		if (!insn__is_jump(insn) && !insn__names_function(insn))
			continue;

		size_t target = insn__target(insn, at);

		if (target >= count)
			return 0;
		if (!junction_at[target])
			junction_at[target] = ++junctions;
	}
	return junctions;
}

bool known_values__apply(const struct bpf_insn *insns, size_t count, const struct frozen_data *data,
			 struct bpf_insn *out)
{
	OWNED_MEM uint32_t *junction_at = mem__alloc(count + 1, sizeof(*junction_at));
	uint32_t junction_count = count ? number_junctions(insns, count, junction_at) : 0;

	if (!junction_count)
		return false;

	OWNED_MEM struct junction *junctions = mem__alloc(junction_count, sizeof(*junctions));
	struct flow flow = { insns, data, out, junction_at, junctions };

	memset(out, 0, count * sizeof(*out));
	arrive(&flow, 0, &(struct registers){});
	for (bool is_settled = false; !is_settled;) {
		is_settled = true;
		for (size_t at = 0; at < count; at++) {
			if (!junction_at[at] || !junctions[junction_at[at] - 1].is_due)
				continue;
			follow(&flow, at, &junctions[junction_at[at] - 1]);
			is_settled = false;
		}
	}
	return true;
}
