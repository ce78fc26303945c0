#include "libtrace/unwind/gaps.h"

#include "libtrace/base/macros.h"
#include "libtrace/unwind/code_flow.h"
#include "libtrace/unwind/fences.h"
#include "libtrace/unwind/insn.h"

/* How far beyond the canvas a function that crosses its edge is followed. */
#define MARGIN (32U << 10)
/* Gaps that are closer than this are followed together. */
#define MAX_ISLAND 256
#define MAX_PADDING 4096

static bool is_padding(struct file_window *code, struct code_range gap)
{
	struct insn insn;

	for (uint64_t address = gap.start; address < gap.end; address += insn.size) {
		insn = insn__decode(file_window__read(code, address, INSN_MAX_SIZE));
		if (insn.flow != INSN_PADDING && insn.flow != INSN_TRAP)
			return false;
	}
	return true;
}

static void paint_padding(struct file_window *code, struct canvas *canvas)
{
	struct code_range gap = { 0 };

	while (canvas__next_gap(canvas, gap.end, &gap)) {
		if (gap.start == canvas->range.start || gap.end - gap.start > MAX_PADDING ||
		    !is_padding(code, gap))
			continue;

		struct unwind_rule before = *canvas__rule(canvas, gap.start - 1);

		canvas__paint(canvas, gap, &before);
	}
}

static void paint_code(struct file_window *code, struct code_range gap, struct code_range limits,
		       struct canvas *canvas)
{
	struct code_range inside = code_range__intersect(gap, limits);

	if (inside.start >= inside.end)
		return;
	if (gap.start == canvas->range.start)
		gap.start -= MIN(MARGIN, gap.start);
	if (gap.end == canvas->range.end)
		gap.end += MARGIN;
	gap = code_range__intersect(gap, limits);
	code_flow__paint(file_window__read(code, gap.start, gap.end - gap.start), false, canvas);
}

/*
 * Each section alone: some linkers put read-only data in the executable segment too, and the zeros
 * between two sections would decode into the second.
 */
static void paint_sections(struct file_window *code, struct code_range gap, struct canvas *canvas)
{
	struct code_range segment = { code->extent.address,
				      code->extent.address + code->extent.size };
	const struct elf_section *section;
	bool has_sections = false;

	for (size_t i = 0; (section = elf_file__section(code->file, i)); i++) {
		struct code_range range = { section->address, section->address + section->size };

		if (section->flags & SHF_EXECINSTR && code_range__contains(segment, range.start)) {
			paint_code(code, gap, code_range__intersect(range, segment), canvas);
			has_sections = true;
		}
	}
	if (!has_sections)
		paint_code(code, gap, segment, canvas);
}

/* Unlike canvas__next_gap(), it gives the whole of one that begins before `from`. */
static bool first_gap(const struct canvas *canvas, uint64_t from, struct code_range *ret_gap)
{
	for (*ret_gap = (struct code_range){}; canvas__next_gap(canvas, ret_gap->end, ret_gap);)
		if (ret_gap->end > from)
			return true;
	return false;
}

void gaps__paint(struct file_window *code, uint64_t from, struct canvas *canvas)
{
	struct code_range gap, next;

	paint_padding(code, canvas);
	for (bool found = first_gap(canvas, from, &gap); found;
	     found = canvas__next_gap(canvas, gap.end, &gap)) {
		while (canvas__next_gap(canvas, gap.end, &next) &&
		       next.start - gap.end < MAX_ISLAND)
			gap.end = next.end;
		paint_sections(code, gap, canvas);
	}
	paint_padding(code, canvas);
}

/* The section of code that holds the address, or the segment in a file with no sections. */
static struct code_range code_around(const struct file_window *code, uint64_t address)
{
	const struct elf_section *section;

	for (size_t i = 0; (section = elf_file__section(code->file, i)); i++) {
		struct code_range range = { section->address, section->address + section->size };

		if (section->flags & SHF_EXECINSTR && code_range__contains(range, address))
			return range;
	}
	return (struct code_range){ 0, elf_file__section(code->file, 0) ? 0 : UINT64_MAX };
}

enum rule_source gaps__paint_fenced(struct file_window *code, uint64_t from, struct canvas *canvas)
{
	struct code_range gaps, next;

	paint_padding(code, canvas);
	if (!first_gap(canvas, from, &gaps))
		return RULES_FROM_TABLES;
	while (canvas__next_gap(canvas, gaps.end, &next))
		gaps.end = next.end;
	gaps.start = MAX(gaps.start, from);

	struct code_range near = { gaps.start - MIN(MARGIN, gaps.start - code->extent.address),
				   gaps.end + MARGIN };

	if (!fences__enclose(code, code_range__intersect(near, code_around(code, gaps.start)),
			     &gaps))
		return RULES_NEED_CHUNK;
	code_flow__paint(file_window__read(code, gaps.start, gaps.end - gaps.start), true, canvas);
	paint_padding(code, canvas);
	return RULES_FROM_CODE;
}
