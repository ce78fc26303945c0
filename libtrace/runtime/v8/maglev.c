#include "libtrace/runtime/v8/maglev.h"

#include "libtrace/base/macros.h"
#include "libtrace/runtime/job_memory.h"
#include "libtrace/unwind/cursor.h"

#include "bpf/abi/runtime/v8_name.h"

#define CODE_INSTRUCTIONS_SIZE 56
#define MAX_SAFEPOINT_BYTES (16 << 10)
#define MAX_RECIPE_BYTES (64 << 10)
#define MAX_RECIPE_STEPS 65536

/* In the data for deoptimization: the recipes, and later three items for each way out. */
#define DATA_RECIPES 0
#define DATA_FIRST_EXIT 12

enum {
	LAST_FUNCTION_OPCODE = 1,
	LAST_FRAME_OPCODE = 10,
	FIRST_BEGIN_OPCODE = 14,
	LAST_BEGIN_OPCODE = 15,
	/* The steps that follow are an earlier recipe's. Higher codes hold their number too. */
	REPEAT_OPCODE = 44,
};

static const char operand_counts[REPEAT_OPCODE + 1] =
	"64332134333100331110111111111111111110111112";

struct safepoint_head {
	uint32_t slots, count, format, tagged_slots;
};

static uint64_t read_number(struct cursor *bytes, uint32_t size)
{
	uint64_t number = 0;

	for (uint32_t i = 0; i < size; i++)
		number |= (uint64_t)cursor__byte(bytes) << 8 * i;
	return number;
}

/* The table of safepoints follows the instructions. Returns the exit's number from 1, or 0. */
static uint64_t find_exit(const struct v8_code *code, uint64_t return_offset, void *memory)
{
	uint64_t table =
		code->start + (uint32_t)v8__field(memory, code->object, CODE_INSTRUCTIONS_SIZE);
	uint8_t copy[MAX_SAFEPOINT_BYTES];
	struct safepoint_head head;

	if (!runtime_read(memory, table, &head, sizeof(head)) || !(head.format & 1))
		return 0;

	uint32_t registers_size = head.format >> 1 & 7, offset_size = head.format >> 4 & 7;
	uint32_t exit_size = head.format >> 7 & 7;
	uint64_t entry_size = 2 * offset_size + exit_size + 1 + registers_size;
	struct cursor entries = { .bytes = copy, .size = head.count * entry_size };

	if (entries.size > sizeof(copy) ||
	    !runtime_read(memory, table + sizeof(head), copy, entries.size))
		return 0;
	while (entries.size) {
		struct cursor entry = cursor__take(&entries, entry_size);

		if (read_number(&entry, offset_size) == return_offset)
			return read_number(&entry, exit_size);
	}
	return 0;
}

/* Returns the step's second operand. A signed one has its sign in the lowest bit. */
static uint64_t read_operands(struct cursor *bytes, uint8_t opcode)
{
	uint64_t second = 0;

	bytes->failed |= opcode >= REPEAT_OPCODE;
	for (int i = 0; !bytes->failed && i < operand_counts[opcode] - '0'; i++) {
		uint64_t operand = cursor__uleb(bytes);

		second = i == 1 ? operand : second;
	}
	return second;
}

struct recipe {
	struct cursor own, earlier; /* in step with each other */
	uint64_t repeats, frames;   /* left */
};

static bool open_recipe(struct cursor all, uint64_t start, struct recipe *recipe)
{
	*recipe = (struct recipe){ .own = all, .earlier = all };
	cursor__take(&recipe->own, start);

	uint8_t opcode = cursor__byte(&recipe->own);
	uint64_t distance = cursor__uleb(&recipe->own);

	recipe->frames = cursor__uleb(&recipe->own) >> 1;
	cursor__uleb(&recipe->own);
	cursor__take(&recipe->earlier, start - distance);
	read_operands(&recipe->earlier, cursor__byte(&recipe->earlier));
	return !recipe->own.failed && opcode >= FIRST_BEGIN_OPCODE && opcode <= LAST_BEGIN_OPCODE;
}

/* Returns the opcode, or -1. */
static int read_step(struct recipe *recipe, uint64_t *ret_operand)
{
	uint8_t earlier = cursor__byte(&recipe->earlier);

	*ret_operand = read_operands(&recipe->earlier, earlier);
	if (!recipe->repeats) {
		uint8_t opcode = cursor__byte(&recipe->own);

		if (opcode < REPEAT_OPCODE) {
			*ret_operand = read_operands(&recipe->own, opcode);
			return recipe->own.failed ? -1 : opcode;
		}
		recipe->repeats = opcode == REPEAT_OPCODE ? cursor__uleb(&recipe->own)
							  : opcode - (REPEAT_OPCODE + 1ULL);
	}
	return !recipe->repeats-- || recipe->earlier.failed ? -1 : earlier;
}

uint32_t v8_maglev__find_functions(const struct v8_code *code, uint64_t return_address,
				   uint32_t ret_literals[V8_MAX_INLINED_DEPTH], void *memory)
{
	uint64_t exit = find_exit(code, return_address - code->start, memory);

	if (!exit)
		return 0;

	uint64_t start = v8_array__item(memory, code->data, DATA_FIRST_EXIT + 3 * (exit - 1) + 1);
	uint64_t recipes = v8_array__item(memory, code->data, DATA_RECIPES), operand;
	uint8_t copy[MAX_RECIPE_BYTES];
	struct cursor all = { .bytes = copy,
			      .size = MIN(v8_array__length(memory, recipes), sizeof(copy)) };
	struct recipe recipe;
	uint32_t count = 0;

	if (start & V8_TAG ||
	    !runtime_read(memory, recipes - V8_TAG + V8_ARRAY_ITEMS, copy, all.size) ||
	    !open_recipe(all, v8__integer(start), &recipe))
		return 0;
	for (int i = 0; i < MAX_RECIPE_STEPS && recipe.frames; i++) {
		int opcode = read_step(&recipe, &operand);

		if (opcode < 0 || count == V8_MAX_INLINED_DEPTH)
			return 0;
		if (opcode <= LAST_FUNCTION_OPCODE)
			ret_literals[count++] = operand >> 1;
		recipe.frames -= opcode <= LAST_FRAME_OPCODE;
	}
	return recipe.frames ? 0 : count;
}
