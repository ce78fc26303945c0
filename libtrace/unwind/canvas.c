#include "libtrace/unwind/canvas.h"

#include <string.h>
#include <wchar.h>

#include "libtrace/base/mem.h"

#define EDGES_PER_WORD 64

_Static_assert(sizeof(wchar_t) == sizeof(uint32_t),
	       "cells are filled and searched as wide characters");

struct code_range code_range__intersect(struct code_range a, struct code_range b)
{
	return (struct code_range){ MAX(a.start, b.start), MIN(a.end, b.end) };
}

struct canvas *canvas__new(struct code_range range)
{
	struct canvas *canvas = MEM_NEW(struct canvas);

	canvas->range = range;
	canvas->cells = mem__alloc(range.end - range.start, sizeof(*canvas->cells));
	canvas->edges =
		mem__alloc((range.end - range.start) / EDGES_PER_WORD + 1, sizeof(uint64_t));
	return canvas;
}

void canvas__free(struct canvas *canvas)
{
	if (!canvas)
		return;
	VEC_DONE(&canvas->rules);
	VEC_DONE(&canvas->parts);
	free(canvas->cells);
	free(canvas->edges);
	free(canvas);
}

static uint32_t cell_for(struct canvas *canvas, const struct unwind_rule *rule)
{
	size_t count = canvas->rules.count;

	if (!count || memcmp(&canvas->rules.items[count - 1], rule, sizeof(*rule)) != 0)
		VEC_PUSH(&canvas->rules, *rule);
	return (uint32_t)canvas->rules.count;
}

static void mark_edge(struct canvas *canvas, size_t index)
{
	canvas->edges[index / EDGES_PER_WORD] |= 1ULL << index % EDGES_PER_WORD;
}

/* The first edge after a cell, or the limit. */
static size_t next_edge(const struct canvas *canvas, size_t index, size_t limit)
{
	for (index++; index < limit; index += EDGES_PER_WORD - index % EDGES_PER_WORD) {
		uint64_t ahead = canvas->edges[index / EDGES_PER_WORD] >> index % EDGES_PER_WORD;

		if (ahead)
			return MIN(index + __builtin_ctzll(ahead), limit);
	}
	return limit;
}

void canvas__paint(struct canvas *canvas, struct code_range range, const struct unwind_rule *rule)
{
	range = code_range__intersect(range, canvas->range);
	if (range.start >= range.end)
		return;

	size_t limit = range.end - canvas->range.start, end;

	for (size_t index = range.start - canvas->range.start; index < limit; index = end) {
		end = next_edge(canvas, index, limit);
		if (canvas->cells[index])
			continue;
		wmemset((wchar_t *)canvas->cells + index, (wchar_t)cell_for(canvas, rule),
			end - index);
		mark_edge(canvas, index);
		mark_edge(canvas, end);
	}
}

void canvas__add_part(struct canvas *canvas, struct code_range range, uint64_t function_start)
{
	struct function_part *last =
		canvas->parts.count ? &canvas->parts.items[canvas->parts.count - 1] : NULL;

	range = code_range__intersect(range, canvas->range);
	if (last && last->function_start == function_start && last->range.end == range.start)
		last->range.end = MAX(range.start, range.end);
	else if (range.start < range.end)
		VEC_PUSH(&canvas->parts, (struct function_part){ range, function_start });
}

const struct unwind_rule *canvas__stroke(const struct canvas *canvas, uint64_t address,
					 uint64_t *ret_end)
{
	size_t index = address - canvas->range.start,
	       limit = canvas->range.end - canvas->range.start;
	uint32_t cell = canvas->cells[index];

	while (index < limit && canvas->cells[index] == cell)
		index = next_edge(canvas, index, limit);
	*ret_end = canvas->range.start + index;
	return cell ? &canvas->rules.items[cell - 1] : NULL;
}

bool canvas__next_gap(const struct canvas *canvas, uint64_t from, struct code_range *ret_gap)
{
	uint64_t start = MAX(from, canvas->range.start);
	const wchar_t *cells = (const wchar_t *)canvas->cells;
	const wchar_t *blank = start < canvas->range.end
				       ? wmemchr(cells + (start - canvas->range.start), 0,
						 canvas->range.end - start)
				       : NULL;

	if (!blank)
		return false;
	ret_gap->start = canvas->range.start + (blank - cells);
	canvas__stroke(canvas, ret_gap->start, &ret_gap->end);
	return true;
}
