/*
 * The rule of each byte in a range of code. The sources of rules paint on it in order of trust,
 * and the first to paint a byte decides. Addresses are link-time ones.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi/unwind/unwind_rule.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/vec.h"

/* From start up to, but not including, end. */
struct code_range {
	uint64_t start, end;
};

/* Some of a function's code. */
struct function_part {
	struct code_range range;
	uint64_t function_start;
};

struct canvas {
	struct code_range range;
	VEC(struct function_part) parts; /* of functions that no table lists */
	uint32_t *cells;		 /* an index into rules plus one, or 0 for blank */
	uint64_t *edges; /* a bit for each cell: whether it may differ from the one before */
	VEC(struct unwind_rule) rules;
};

struct canvas *canvas__new(struct code_range range);
void canvas__free(struct canvas *canvas);
DEFINE_OWNED(canvas, canvas__free)

/* Paints the blank bytes of the range. It may reach outside the canvas. */
void canvas__paint(struct canvas *canvas, struct code_range range, const struct unwind_rule *rule);

void canvas__add_part(struct canvas *canvas, struct code_range range, uint64_t function_start);

/* The rule at an address on the canvas, NULL if it is blank, and where that stroke ends. */
const struct unwind_rule *canvas__stroke(const struct canvas *canvas, uint64_t address,
					 uint64_t *ret_end);

/* The first run of blank bytes at or after `from`. False if there is none. */
bool canvas__next_gap(const struct canvas *canvas, uint64_t from, struct code_range *ret_gap);

/* Empty ranges have start >= end. */
struct code_range code_range__intersect(struct code_range a, struct code_range b);

static inline bool code_range__contains(struct code_range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}

/* NULL for an address that is blank or off the canvas. */
static inline const struct unwind_rule *canvas__rule(const struct canvas *canvas, uint64_t address)
{
	if (!code_range__contains(canvas->range, address))
		return NULL;

	uint32_t cell = canvas->cells[address - canvas->range.start];

	return cell ? &canvas->rules.items[cell - 1] : NULL;
}
