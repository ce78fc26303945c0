#include "libtrace/unwind/canvas.h"

#include <string.h>

#include "libtrace/base/mem.h"

struct code_range code_range__intersect(struct code_range a, struct code_range b)
{
	return (struct code_range){ MAX(a.start, b.start), MIN(a.end, b.end) };
}

struct canvas *canvas__new(struct code_range range)
{
	struct canvas *canvas = MEM_NEW(struct canvas);

	canvas->range = range;
	canvas->cells = mem__alloc(range.end - range.start, sizeof(*canvas->cells));
	return canvas;
}

void canvas__free(struct canvas *canvas)
{
	if (!canvas)
		return;
	VEC_DONE(&canvas->rules);
	VEC_DONE(&canvas->parts);
	free(canvas->cells);
	free(canvas);
}

static uint32_t cell_for(struct canvas *canvas, const struct unwind_rule *rule)
{
	size_t count = canvas->rules.count;

	if (!count || memcmp(&canvas->rules.items[count - 1], rule, sizeof(*rule)) != 0)
		VEC_PUSH(&canvas->rules, *rule);
	return (uint32_t)canvas->rules.count;
}

void canvas__paint(struct canvas *canvas, struct code_range range, const struct unwind_rule *rule)
{
	uint32_t painted = 0;

	range = code_range__intersect(range, canvas->range);
	for (uint64_t address = range.start; address < range.end; address++) {
		uint32_t *cell = &canvas->cells[address - canvas->range.start];

		if (*cell)
			continue;
		if (!painted)
			painted = cell_for(canvas, rule);
		*cell = painted;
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
	uint32_t cell = canvas->cells[address - canvas->range.start];

	while (address < canvas->range.end && canvas->cells[address - canvas->range.start] == cell)
		address++;
	*ret_end = address;
	return cell ? &canvas->rules.items[cell - 1] : NULL;
}

bool canvas__next_gap(const struct canvas *canvas, uint64_t from, struct code_range *ret_gap)
{
	uint64_t end;

	for (uint64_t start = MAX(from, canvas->range.start); start < canvas->range.end;
	     start = end) {
		if (!canvas__stroke(canvas, start, &end)) {
			*ret_gap = (struct code_range){ start, end };
			return true;
		}
	}
	return false;
}
