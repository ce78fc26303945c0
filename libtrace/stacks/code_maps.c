#include "libtrace/stacks/code_maps.h"

#include <bpf/bpf.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/table.h"
#include "libtrace/base/text.h"
#include "libtrace/kern/maps.h"
#include "libtrace/stacks/walk_ends.h"
#include "libtrace/unwind/unwind_table.h"

/* Capacities for one program. */
#define FILES 2048
#define CHUNKS 2048
#define ROW_PAGES 2048

/* A file that one process took with it may still be opened through the next. */
#define OPEN_ATTEMPTS 16

enum {
	RULE_FRAME_POINTER,
	RULE_DEAD_END,
};

struct module_state {
	const struct module *module;
	const struct elf_file *elf;
};

struct known_file {
	uint32_t number;
	uint32_t attempts;
	bool published;
};

struct code_maps {
	struct code_maps_bpf bpf;
	struct modules *modules;
	struct runtimes *runtimes;
	size_t factor;
	VEC(struct module *) numbered;
	struct table numbers; /* struct module_state to uint32_t */
	struct table files;   /* struct file_key to struct known_file */
	struct table chunks;  /* struct chunk_key to struct chunk_rows */
	struct table rules;   /* struct unwind_rule to its index */
	size_t published_rules;
	VEC(uint32_t) rows;
	struct walk_ends walk_ends;
};

static uint32_t intern_rule(struct code_maps *maps, const struct unwind_rule *rule)
{
	uint32_t *index = table__find(&maps->rules, rule);

	if (index)
		return *index;
	if (maps->rules.count == MAX_RULES)
		return RULE_DEAD_END;
	index = table__insert(&maps->rules, rule, NULL);
	return *index = maps->rules.count - 1;
}

/* NULL deletes the key. */
static void set_entry(const struct bpf_map *map, const void *key, const void *value)
{
	if (value)
		bpf_map_update_elem(bpf_map__fd(map), key, value, 0);
	else
		bpf_map_delete_elem(bpf_map__fd(map), key);
}

static void publish_runtime_file(void *context, const struct runtime_file_key *key,
				 const struct runtime_file *file)
{
	struct code_maps *maps = context;

	set_entry(maps->bpf.runtime_files, key, file);
	*maps->bpf.runtime_files_exist = true;
}

static void publish_runtime_process(void *context, const struct runtime_process_key *key,
				    const struct runtime_process *process)
{
	const struct code_maps *maps = context;

	set_entry(maps->bpf.runtime_processes, key, process);
}

static uint32_t open_runtime_file(void *context, const struct mapped_file *file)
{
	return code_maps__number(context, file, NULL);
}

struct code_maps *code_maps__new(struct code_maps_bpf bpf, struct modules *modules,
				 enum code_scope scope)
{
	struct code_maps *maps = MEM_NEW(struct code_maps);

	maps->bpf = bpf;
	maps->modules = modules;
	maps->runtimes =
		runtimes__new(&(struct runtime_publisher){ .file = publish_runtime_file,
							   .process = publish_runtime_process,
							   .open = open_runtime_file,
							   .context = maps });
	maps->factor = scope;
	maps->numbers = TABLE_OF(struct module_state, uint32_t);
	maps->files = TABLE_OF(struct file_key, struct known_file);
	maps->chunks = TABLE_OF(struct chunk_key, struct chunk_rows);
	maps->rules = TABLE_OF(struct unwind_rule, uint32_t);
	intern_rule(maps, &(struct unwind_rule){ .kind = UNWIND_KIND_FRAME_POINTER });
	intern_rule(maps, &(struct unwind_rule){ .kind = UNWIND_KIND_DEAD_END });
	for (int number = 0; number < MODULE_FIRST_FILE; number++)
		VEC_PUSH(&maps->numbered, number == MODULE_VDSO ? modules__vdso(modules) : NULL);

	bpf_map__set_max_entries(bpf.files, FILES * maps->factor);
	bpf_map__set_max_entries(bpf.chunks, CHUNKS * maps->factor);
	bpf_map__set_max_entries(bpf.rows, ROW_PAGES * maps->factor);
	return maps;
}

void code_maps__free(struct code_maps *maps)
{
	if (!maps)
		return;
	runtimes__free(maps->runtimes);
	VEC_DONE(&maps->numbered);
	VEC_DONE(&maps->rows);
	table__done(&maps->numbers);
	table__done(&maps->files);
	table__done(&maps->chunks);
	table__done(&maps->rules);
	free(maps);
}

/* What is still in use comes back with the next miss. */
static void forget_all(const struct bpf_map *map, struct table *table)
{
	log_debug("%s is full, and starts afresh", bpf_map__name(map));
	TABLE_FOR_EACH(table, index)
		bpf_map_delete_elem(bpf_map__fd(map), table__key(table, index));
	table__done(table);
}

/* Some JITs keep their code in shared memory, which the kernel shows as a file. */
static bool is_shared_memory(const char *path)
{
	static const char *const prefixes[] = { "/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (text__starts_with(path, prefixes[i]))
			return true;
	}
	return false;
}

static uint32_t open_and_number(struct code_maps *maps, const struct mapped_file *file)
{
	struct module *module = modules__open(maps->modules, file);

	if (module__is_raw_code(module) || (!module__elf(module) && is_shared_memory(file->path)))
		return MODULE_ANONYMOUS;

	/* Rules hold for good, so a file that could not be read at first gets a second number. */
	struct module_state state = { module, module__elf(module) };
	uint32_t *number = table__insert(&maps->numbers, &state, NULL);

	if (!*number && maps->numbered.count < MAX_MODULES) {
		*number = maps->numbered.count;
		VEC_PUSH(&maps->numbered, module);
		runtimes__meet_file(maps->runtimes, module, *number);
	}
	return *number ?: MODULE_ANONYMOUS;
}

uint32_t code_maps__number(struct code_maps *maps, const struct mapped_file *file,
			   const struct file_key *key)
{
	if (!key)
		return open_and_number(maps, file);
	if (maps->files.count == FILES * maps->factor && !table__find(&maps->files, key))
		forget_all(maps->bpf.files, &maps->files);

	struct known_file *known = table__insert(&maps->files, key, NULL);

	if (known->published)
		return known->number;
	known->number = open_and_number(maps, file);

	struct module *module = code_maps__module(maps, known->number);

	if (!module || module__elf(module) || ++known->attempts == OPEN_ATTEMPTS)
		known->published =
			!bpf_map_update_elem(bpf_map__fd(maps->bpf.files), key, &known->number, 0);
	return known->number;
}

struct module *code_maps__module(const struct code_maps *maps, uint32_t number)
{
	return number < maps->numbered.count ? maps->numbered.items[number] : NULL;
}

struct runtimes *code_maps__runtimes(const struct code_maps *maps)
{
	return maps->runtimes;
}

void code_maps__count_walk(struct code_maps *maps, enum walk_end end)
{
	maps->walk_ends.counts[end]++;
}

void code_maps__log_walk_ends(const struct code_maps *maps)
{
	walk_ends__log(&maps->walk_ends, maps->bpf.walk_ends);
}

/* Rows are only ever added, and the chunk's entry goes in last, so BPF never sees half of it. */
static void publish_chunk(struct code_maps *maps, const struct chunk_key *key,
			  const struct chunk_rows *chunk)
{
	int err = 0;

	for (uint32_t index = maps->published_rules; index < maps->rules.count && !err; index++)
		err = bpf_map_update_elem(bpf_map__fd(maps->bpf.rules), &index,
					  table__key(&maps->rules, index), 0);
	for (uint32_t page = chunk->first / ROWS_PER_PAGE;
	     !err && (size_t)page * ROWS_PER_PAGE < maps->rows.count; page++) {
		size_t first = (size_t)page * ROWS_PER_PAGE;
		struct row_page rows = {};

		memcpy(rows.rows, maps->rows.items + first,
		       MIN(maps->rows.count - first, ROWS_PER_PAGE) * sizeof(rows.rows[0]));
		err = bpf_map_update_elem(bpf_map__fd(maps->bpf.rows), &page, &rows, 0);
	}
	if (err)
		return;
	maps->published_rules = maps->rules.count;
	bpf_map_update_elem(bpf_map__fd(maps->bpf.chunks), key, chunk, 0);
}

static struct chunk_rows build_chunk(struct code_maps *maps, const struct chunk_key *key,
				     struct unwind_table *table)
{
	OWNED_VEC struct unwind_rows rows = {};

	/* The frame pointer of code that we cannot read might skip frames and look whole. */
	if (table)
		unwind_table__rows(table, key->chunk, &rows);
	else
		VEC_PUSH(&rows, (struct unwind_row){ .rule.kind = UNWIND_KIND_DEAD_END });

	if (maps->chunks.count == CHUNKS * maps->factor ||
	    maps->rows.count + rows.count > maps->factor * ROW_PAGES * ROWS_PER_PAGE) {
		forget_all(maps->bpf.chunks, &maps->chunks);
		maps__wait_for_programs();
		maps->rows.count = 0;
	}

	struct chunk_rows chunk = { maps->rows.count, rows.count };

	VEC_FOR_EACH(&rows, row)
		VEC_PUSH(&maps->rows,
			 (uint32_t)row->offset << ROW_OFFSET_SHIFT | intern_rule(maps, &row->rule));
	*(struct chunk_rows *)table__insert(&maps->chunks, key, NULL) = chunk;
	publish_chunk(maps, key, &chunk);
	return chunk;
}

struct unwind_rule code_maps__rule(struct code_maps *maps, uint64_t word)
{
	uint64_t offset = word & WORD_OFFSET_MASK;
	struct chunk_key key = { word__module(word), offset >> UNWIND_CHUNK_BITS };
	struct module *module = code_maps__module(maps, key.module);

	if (word__kind(word) != WORD_MODULE || !module)
		return (struct unwind_rule){ .kind = UNWIND_KIND_FRAME_POINTER };

	const struct chunk_rows *known = table__find(&maps->chunks, &key);
	struct chunk_rows chunk =
		known ? *known : build_chunk(maps, &key, module__unwind_table(module));

	while (chunk.count > 1) {
		uint32_t half = chunk.count / 2;

		if (maps->rows.items[chunk.first + half] >> ROW_OFFSET_SHIFT <= (uint16_t)offset)
			chunk.first += half;
		chunk.count -= half;
	}
	return *(const struct unwind_rule *)table__key(&maps->rules, maps->rows.items[chunk.first] &
									     ROW_RULE_MASK);
}
