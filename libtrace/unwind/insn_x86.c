#include "libtrace/unwind/insn.h"

enum {
	RAX = 0,
	RCX = 1,
	RBX = 3,
	RSP = 4,
	RBP = 5,
	NO_REGISTER = 16
};
enum {
	REX_B = 1,
	REX_X = 2,
	REX_R = 4,
	REX_W = 8
};

/* Opcodes after 0x0f, and those that only need their length found. */
#define ESCAPED 0x100
#define VECTOR 0x200

/*
 * What follows each opcode.
 *   .  nothing         b  1 byte           z  2 or 4 bytes      w  2 bytes      e  3 bytes
 *   m  ModRM           B  ModRM, 1 byte    Z  ModRM, 2 or 4     D  ModRM, 4     r  4 bytes
 *   v  2, 4 or 8       a  an address       t  ModRM, and for TEST an operand
 *   p  (a prefix)      x  (invalid, or an escape)
 */
/* clang-format off */
static const char operand_forms[2 * 256 + 1] =
	"mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
	"pppppppppppppppp" "................" "xxxmppppzZbB...." "bbbbbbbbbbbbbbbb"
	"BZxBmmmmmmmmmmmm" "..........x....." "aaaa....bz......" "bbbbbbbbvvvvvvvv"
	"BBw.xxBZe.w..bx." "mmmmxxx.mmmmmmmm" "bbbbbbbbrrxb...." "p.pp..tt......mm"
	/* ESCAPED */
	"mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.xxxxxxxx"
	"mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
	"rrrrrrrrrrrrrrrr" "mmmmmmmmmmmmmmmm" "...mBmmm...mBmmm" "mmmmmmmmmmBmmmmm"
	"mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
/* clang-format on */

struct fields {
	unsigned int opcode;
	uint8_t rex;
	bool short_operand, short_address;
	uint8_t extension; /* ModRM's middle bits, where they select the operation */
	uint8_t reg;
	uint8_t rm;   /* the other operand, if it is a register */
	uint8_t base; /* if it is in memory at base + displacement */
	int64_t displacement, immediate;
};

static char vector_form(struct cursor *code, unsigned int map)
{
	uint8_t opcode = cursor__byte(code);

	switch (map) {
	case 1:
		return operand_forms[ESCAPED + opcode];
	case 2:
	case 5:
	case 6:
	case 9:
		return 'm';
	case 3:
	case 8:
		return 'B';
	default:
		return map == 10 ? 'D' : 'x';
	}
}

/* Reads the prefixes and the opcode, and returns its form. */
static char read_opcode(struct cursor *code, struct fields *fields)
{
	uint8_t byte;

	while (operand_forms[byte = cursor__byte(code)] == 'p') {
		fields->rex = (byte & 0xf0) == 0x40 ? byte : 0;
		fields->short_operand |= byte == 0x66;
		fields->short_address |= byte == 0x67;
	}

	fields->opcode = VECTOR;
	if (byte == 0xc5) { /* VEX */
		cursor__byte(code);
		return vector_form(code, 1);
	}
	if (byte == 0xc4 || (byte == 0x8f && code->size && (*code->bytes & 0x18))) /* VEX, XOP */
		return vector_form(code, cursor__unsigned(code, 2) & 0x1f);
	if (byte == 0x62) /* EVEX */
		return vector_form(code, cursor__unsigned(code, 3) & 0x07);
	if (byte == 0x0f && cursor__accept(code, 0x38))
		return vector_form(code, 2);
	if (byte == 0x0f && cursor__accept(code, 0x3a))
		return vector_form(code, 3);

	fields->opcode = byte == 0x0f ? ESCAPED + cursor__byte(code) : byte;
	return operand_forms[fields->opcode];
}

static uint8_t extend(const struct fields *fields, unsigned int bits, uint8_t rex_bit)
{
	return (bits & 7) | (fields->rex & rex_bit ? 8 : 0);
}

static void read_modrm(struct cursor *code, struct fields *fields)
{
	uint8_t modrm = cursor__byte(code), mode = modrm >> 6, base = modrm;
	bool is_indexed = false;

	fields->extension = (modrm >> 3) & 7;
	fields->reg = extend(fields, modrm >> 3, REX_R);
	if (mode == 3) {
		fields->rm = extend(fields, modrm, REX_B);
		return;
	}
	if ((modrm & 7) == RSP) {
		base = cursor__byte(code);
		is_indexed = extend(fields, base >> 3, REX_X) != RSP;
	}
	if (mode == 0 && (base & 7) == RBP) {
		cursor__signed(code, 4);
		return;
	}
	if (mode)
		fields->displacement = cursor__signed(code, mode == 1 ? 1 : 4);
	if (!is_indexed)
		fields->base = extend(fields, base, REX_B);
}

static size_t immediate_size(char form, const struct fields *fields)
{
	size_t word = fields->short_operand && !(fields->rex & REX_W) ? 2 : 4;

	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'r':
	case 'D':
		return 4;
	case 'z':
	case 'Z':
		return word;
	case 'v':
		return fields->rex & REX_W ? 8 : word;
	case 'a':
		return fields->short_address ? 4 : 8;
	case 't':
		if (fields->extension > 1)
			return 0;
		return fields->opcode == 0xf6 ? 1 : word;
	default:
		return 0;
	}
}

static enum insn_flow flow_of(const struct fields *fields)
{
	switch (fields->opcode) {
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
	case ESCAPED + 0x80 ... ESCAPED + 0x8f:
		return INSN_BRANCH;
	case 0xe8:
		return INSN_CALL;
	case 0xe9:
	case 0xeb:
		return INSN_JUMP;
	case 0xff:
		if (fields->extension == 2 || fields->extension == 3)
			return INSN_CALL;
		return fields->extension == 4 || fields->extension == 5 ? INSN_JUMP : INSN_NEXT;
	case 0xc2:
	case 0xc3:
		return INSN_RETURN;
	case 0xcc: /* int3 */
	case 0xf4: /* hlt */
	case ESCAPED + 0x0b:
	case ESCAPED + 0xb9:
		return INSN_TRAP;
	case 0x90:
	case ESCAPED + 0x1f:
		return fields->rex & REX_B ? INSN_NEXT : INSN_PADDING;
	default:
		return INSN_NEXT;
	}
}

static void add_transfer(struct insn *insn, enum insn_action action, uint8_t reg, int64_t offset)
{
	if (reg == RBP || reg == RBX)
		insn__add(insn, action, reg == RBP ? INSN_FP : INSN_BX, offset);
}

/* A return address is only ever put by in these. They go by their DWARF numbers. */
static void add_scratch(struct insn *insn, enum insn_action action, uint8_t reg)
{
	if (reg == RAX || reg == RCX)
		insn__add(insn, action, reg == RAX ? 0 : 2, 0);
}

static void add_push(struct insn *insn, uint8_t reg)
{
	insn__add(insn, INSN_ADD_SP, 0, -8);
	add_transfer(insn, INSN_SAVE, reg, 0);
	add_scratch(insn, INSN_PUSH_SCRATCH, reg);
}

static void add_pop(struct insn *insn, uint8_t reg)
{
	add_transfer(insn, INSN_RESTORE, reg, 0);
	add_scratch(insn, INSN_POP_SCRATCH, reg);
	insn__add(insn, reg == RSP ? INSN_LOSE_SP : INSN_ADD_SP, 0, 8);
}

/* to = from + offset */
static void add_move(struct insn *insn, uint8_t to, uint8_t from, int64_t offset)
{
	if (to == RBP && from == RSP)
		insn__add(insn, INSN_FP_FROM_SP, 0, offset);
	else if (to == RSP && from == RSP)
		insn__add(insn, INSN_ADD_SP, 0, offset);
	else if (to == RSP)
		insn__add(insn, from == RBP ? INSN_SP_FROM_FP : INSN_LOSE_SP, 0, offset);
}

static void add_wide_effects(struct insn *insn, const struct fields *fields)
{
	enum {
		ADD = 0,
		SUB = 5,
		CMP = 7
	};

	switch (fields->opcode) {
	case 0x81:
	case 0x83:
		if (fields->extension == ADD || fields->extension == SUB)
			add_move(insn, fields->rm, fields->rm,
				 fields->extension == ADD ? fields->immediate : -fields->immediate);
		else if (fields->extension != CMP)
			add_move(insn, fields->rm, NO_REGISTER, 0);
		break;
	case 0x89: /* mov rm, reg */
		add_move(insn, fields->rm, fields->reg, 0);
		if (fields->base == RSP)
			add_transfer(insn, INSN_SAVE, fields->reg, fields->displacement);
		break;
	case 0x8b: /* mov reg, rm */
		add_move(insn, fields->reg, fields->rm, 0);
		if (fields->base == RSP)
			add_transfer(insn, INSN_RESTORE, fields->reg, fields->displacement);
		else if (fields->reg == RBP && fields->base == RBP) /* as V8 leaves a frame */
			insn__add(insn, INSN_LOSE_FP, 0, 0);
		break;
	case 0x8d: /* lea */
		add_move(insn, fields->reg, fields->base, fields->displacement);
		break;
	case 0x01: /* add, and, sub and xchg into rm */
	case 0x21:
	case 0x29:
	case 0x87:
		add_move(insn, fields->rm, NO_REGISTER, 0);
		break;
	case 0x03: /* add, and, sub and cmov into reg */
	case 0x23:
	case 0x2b:
	case ESCAPED + 0x40 ... ESCAPED + 0x4f:
		add_move(insn, fields->reg, NO_REGISTER, 0);
		break;
	default:
		break;
	}
}

static void add_effects(struct insn *insn, const struct fields *fields)
{
	switch (fields->opcode) {
	case 0x50 ... 0x57:
		add_push(insn, extend(fields, fields->opcode, REX_B));
		break;
	case 0x58 ... 0x5f:
		add_pop(insn, extend(fields, fields->opcode, REX_B));
		break;
	case 0x68:
	case 0x6a:
	case 0x9c:
		add_push(insn, NO_REGISTER);
		break;
	case 0xff:
		if (fields->extension == 6)
			add_push(insn, fields->rm);
		break;
	case 0x8f:
	case 0x9d:
		add_pop(insn, fields->rm);
		break;
	case 0xc8: /* enter */
		add_move(insn, RSP, NO_REGISTER, 0);
		break;
	case 0xc9: /* leave */
		add_move(insn, RSP, RBP, 0);
		add_pop(insn, RBP);
		break;
	default:
		if (fields->rex & REX_W)
			add_wide_effects(insn, fields);
	}
}

void insn__read_x86(struct insn *insn, const struct cursor *bytes)
{
	struct fields fields = { .rm = NO_REGISTER, .base = NO_REGISTER };
	struct cursor code = { bytes->bytes, bytes->size, bytes->address, bytes->failed };
	uint64_t start = code.address;

	*insn = (struct insn){ .size = 1, .flow = INSN_INVALID };
	if (code.size > INSN_MAX_SIZE)
		code.size = INSN_MAX_SIZE;

	char form = read_opcode(&code, &fields);
	bool has_modrm = form == 'm' || form == 'B' || form == 'Z' || form == 'D' || form == 't';

	if (has_modrm)
		read_modrm(&code, &fields);
	fields.immediate = cursor__signed(&code, immediate_size(form, &fields));
	if (form == 'x' || code.failed)
		return;

	insn->size = (uint8_t)(code.address - start);
	insn->flow = flow_of(&fields);
	if (!has_modrm &&
	    (insn->flow == INSN_CALL || insn->flow == INSN_BRANCH || insn->flow == INSN_JUMP))
		insn->target = code.address + (uint64_t)fields.immediate;
	add_effects(insn, &fields);
}
