#include "libtrace/runtime/php/jit.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/sys/procmaps.h"
#include "libtrace/unwind/unwind_table.h"

/* A build's places hold a struct php_process, with its addresses counted from the globals. */
_Static_assert(sizeof(struct php_process) <= MAX_RUNTIME_PLACES * sizeof(uint64_t), "it fits");

/* The rule that covers the most of the loop, near its middle, is that of its body. */
static uint64_t find_body(struct module *module, struct offset_range loop,
			  struct unwind_rule *ret_rule)
{
	uint32_t chunk = (loop.start + loop.end) / 2 >> UNWIND_CHUNK_BITS;
	uint64_t base = (uint64_t)chunk << UNWIND_CHUNK_BITS, longest = 0, body = 0;
	OWNED_VEC struct unwind_rows rows = {};

	unwind_table__rows(module__unwind_table(module), chunk, &rows);
	for (size_t i = 0; i < rows.count; i++) {
		uint64_t next =
			i + 1 < rows.count ? rows.items[i + 1].offset : 1 << UNWIND_CHUNK_BITS;
		uint64_t start = MAX(base + rows.items[i].offset, loop.start),
			 end = MIN(base + next, loop.end);

		if (end > start + longest) {
			longest = end - start;
			body = start;
			*ret_rule = rows.items[i].rule;
		}
	}
	return body;
}

void php_jit__open_file(struct module *module, const struct export *callers, uint64_t globals,
			struct runtime_build *build)
{
	struct unwind_rule rule = {};
	uint64_t body = find_body(module, build->loop[0], &rule);
	struct php_process process = {
		.loop_pc = body - build->file.code_offset - build->file.anchor,
		.return_offset = (int32_t)((int64_t)rule.cfa_offset + rule.ra_offset),
		.has_frame_pointer = rule.cfa_register == ARCH_REG_FP,
	};

	if (rule.kind != UNWIND_KIND_OFFSET || rule.ra_place != UNWIND_PLACE_CFA)
		return;
	for (size_t i = 0; i < PHP_LOOP_CALLERS; i++)
		process.callers[i] =
			(struct php_range){ callers[i].address - globals, callers[i].size };
	memcpy(build->places, &process, sizeof(process));
}

/*
 * OPcache keeps the code in shared memory. While a process compiles, its view is not executable,
 * and has merged with the rest of the cache.
 */
static struct php_range find_code(const struct procmaps *maps)
{
	struct php_range largest = {};

	VEC_FOR_EACH(&maps->mappings, map) {
		struct php_range range = { map->start, map->end - map->start };

		if (!procmaps__is_shared_memory(map->path))
			continue;
		if (map->executable)
			return range;
		if (range.size > largest.size)
			largest = range;
	}
	return largest;
}

/* One with no JIT is described too, so that a stack that ends in PCRE's code gets its chain. */
int php_jit__open_process(struct peek *peek, const struct runtime_build *build, uint64_t globals,
			  struct runtime_process *process, char ret_reason[RUNTIME_TEXT_BYTES])
{
	struct php_process *php = &process->php;
	OWNED_PROCMAPS maps = {};

	if (procmaps__read(&maps, peek->tid, PROCMAPS_ALL))
		return -EAGAIN;
	memcpy(php, build->places, sizeof(*php));
	php->code = find_code(&maps);
	php->loop_pc += globals;
	for (size_t i = 0; i < PHP_LOOP_CALLERS; i++)
		php->callers[i].start += globals;
	return 0;
}
