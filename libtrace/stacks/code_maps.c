#include "libtrace/stacks/code_maps.h"

#include <bpf/bpf.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/table.h"
#include "libtrace/kern/maps.h"
#include "libtrace/stacks/module_numbers.h"
#include "libtrace/stacks/moved_texts.h"
#include "libtrace/stacks/walk_ends.h"
#include "libtrace/sys/procmaps.h"
#include "libtrace/unwind/unwind_table.h"

/* Capacities for one program. */
#define FILES 2048
#define CHUNKS 2048
#define ROW_PAGES 2048

/* A file that one process took with it may still be opened through the next. */
#define OPEN_ATTEMPTS 16

/* A round ends after this many new files, or this long. An open file pins its space and mount. */
#define ROUND_FILES 16
#define ROUND_NS (30 * NSEC_PER_SEC)
/* Walks are finished here while rows are being moved, so that is not done for fewer. */
#define FEW_DEAD_ROWS 65536

/* One part in so many of the time, with some saved for a burst. A busy chunk does not wait long. */
#define CHUNK_SHARE 8
#define CHUNK_SAVINGS_NS (48 * NSEC_PER_MSEC)
#define MAX_PUT_OFF 32

enum {
	RULE_FRAME_POINTER,
	RULE_DEAD_END,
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
	struct module_numbers numbers;
	size_t new_files;    /* in this round */
	struct table files;  /* struct file_key to struct known_file */
	struct table chunks; /* struct chunk_key to struct chunk_rows */
	struct table rules;  /* struct unwind_rule to its index */
	size_t published_rules, kept_rules;
	VEC(uint32_t) rows;
	uint64_t next_chunk_ns;
	uint8_t put_off[1024]; /* how often, by a hash of the chunk */
	struct walk_ends walk_ends;
	struct moved_texts moved_texts;
	struct moved_text_key published_texts[MAX_MOVED_TEXTS];
	size_t published_text_count;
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

static void start_rules(struct code_maps *maps)
{
	maps->rules = TABLE_OF(struct unwind_rule, uint32_t);
	maps->published_rules = 0;
	intern_rule(maps, &(struct unwind_rule){ .kind = UNWIND_KIND_FRAME_POINTER });
	intern_rule(maps, &(struct unwind_rule){ .kind = UNWIND_KIND_DEAD_END });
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

static uint32_t open_moved_file(void *context, const struct mapped_file *file,
				struct module **ret_module)
{
	uint32_t number = code_maps__number(context, file, NULL);

	*ret_module = code_maps__module(context, number);
	return number;
}

/* The oldest makes room. A walker may have the mapping in its cache, as anonymous. */
static void publish_moved_text(void *context, const struct moved_text_key *key,
			       const struct moved_text *text)
{
	struct code_maps *maps = context;
	struct moved_text_key *slot =
		&maps->published_texts[maps->published_text_count % MAX_MOVED_TEXTS];
	struct moved_text old;
	bool is_new = bpf_map_lookup_elem(bpf_map__fd(maps->bpf.moved_texts), key, &old);

	if (!is_new && memcmp(&old, text, sizeof(old)) == 0)
		return;
	if (is_new) {
		set_entry(maps->bpf.moved_texts, slot, NULL);
		*slot = *key;
		maps->published_text_count++;
	}
	set_entry(maps->bpf.moved_texts, key, text);
	++*maps->bpf.generation;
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
	maps->moved_texts = (struct moved_texts){ .open = open_moved_file,
						  .publish = publish_moved_text,
						  .context = maps };
	maps->factor = scope;
	module_numbers__init(&maps->numbers, modules__vdso(modules), clock__monotonic_ns());
	maps->files = TABLE_OF(struct file_key, struct known_file);
	maps->chunks = TABLE_OF(struct chunk_key, struct chunk_rows);
	start_rules(maps);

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
	moved_texts__forget(&maps->moved_texts);
	VEC_DONE(&maps->rows);
	module_numbers__done(&maps->numbers);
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

static uint32_t open_and_number(struct code_maps *maps, const struct mapped_file *file)
{
	struct module *module = modules__open(maps->modules, file);

	if (module__is_raw_code(module) ||
	    (!module__elf(module) && procmaps__is_shared_memory(file->path)))
		return MODULE_ANONYMOUS;

	bool is_new;
	uint32_t number = module_numbers__take(&maps->numbers, module, module__elf(module),
					       clock__monotonic_ns(), &is_new);

	if (is_new) {
		maps->new_files++;
		runtimes__meet_file(maps->runtimes, module, number);
	}
	return number;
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

void code_maps__restore(struct code_maps *maps, const struct runtime_thread *thread,
			struct code_mapping *mapping)
{
	moved_texts__restore(&maps->moved_texts, thread, mapping);
}

struct module *code_maps__module(const struct code_maps *maps, uint32_t number)
{
	return module_numbers__find(&maps->numbers, number);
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
	uint64_t began_ns = clock__monotonic_ns();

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
	maps->next_chunk_ns = MAX(maps->next_chunk_ns + CHUNK_SAVINGS_NS, began_ns) -
			      CHUNK_SAVINGS_NS + CHUNK_SHARE * (clock__monotonic_ns() - began_ns);
	return chunk;
}

/*
 * A JIT's frames can only be read while its process lives, and walks wait for one another. So the
 * chunks of a runtime, which are many, get only a share of the time. Past it, a rule is found
 * alone.
 */
static bool put_off_chunk(struct code_maps *maps, const struct chunk_key *key, uint64_t offset,
			  struct unwind_table *table, struct unwind_rule *ret_rule)
{
	uint8_t *count =
		&maps->put_off[hash_word(key->module, key->chunk) % ARRAY_SIZE(maps->put_off)];

	if (table && clock__monotonic_ns() < maps->next_chunk_ns &&
	    runtimes__has_file(maps->runtimes, key->module) && ++*count < MAX_PUT_OFF &&
	    unwind_table__rule(table, offset, ret_rule))
		return true;
	*count = 0;
	return false;
}

struct unwind_rule code_maps__rule(struct code_maps *maps, uint64_t word)
{
	uint64_t offset = word & WORD_OFFSET_MASK;
	struct chunk_key key = { word__module(word), offset >> UNWIND_CHUNK_BITS };
	struct module *module = code_maps__module(maps, key.module);

	if (word__kind(word) != WORD_MODULE || !module)
		return (struct unwind_rule){ .kind = UNWIND_KIND_FRAME_POINTER };

	const struct chunk_rows *known = table__find(&maps->chunks, &key);
	struct unwind_rule rule;

	if (!known && put_off_chunk(maps, &key, offset, module__unwind_table(module), &rule))
		return rule;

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

void code_maps__note_use(struct code_maps *maps, const uint64_t *words, uint32_t count)
{
	uint64_t now_ns = clock__monotonic_ns();
	uint32_t last = MODULE_UNKNOWN;

	for (uint32_t i = 0; i < count; i++) {
		if (word__kind(words[i]) != WORD_MODULE || word__module(words[i]) == last)
			continue;
		last = word__module(words[i]);
		module_numbers__use(&maps->numbers, last, now_ns);
	}
}

bool code_maps__wants_round(const struct code_maps *maps)
{
	return maps->new_files >= ROUND_FILES ||
	       clock__monotonic_ns() - maps->numbers.round_began_ns >= ROUND_NS;
}

bool code_maps__has_idle_runtime(const struct code_maps *maps)
{
	TABLE_FOR_EACH(&maps->numbers.by_number, index) {
		uint32_t number = *(const uint32_t *)table__key(&maps->numbers.by_number, index);

		if (module_numbers__is_idle(&maps->numbers, number) &&
		    runtimes__has_file(maps->runtimes, number))
			return true;
	}
	return false;
}

void code_maps__begin_round(struct code_maps *maps)
{
	module_numbers__begin_round(&maps->numbers, clock__monotonic_ns());
	for (size_t index = maps->files.count; index--;) {
		struct file_key key = *(const struct file_key *)table__key(&maps->files, index);
		const struct known_file *known = table__value(&maps->files, index);

		if (!module_numbers__is_withdrawn(&maps->numbers, known->number))
			continue;
		set_entry(maps->bpf.files, &key, NULL);
		table__remove(&maps->files, &key);
	}
	maps->new_files = 0;
	moved_texts__forget(&maps->moved_texts);
	runtimes__begin_round(maps->runtimes);
	++*maps->bpf.generation;
}

/* Returns how many rows the others have. */
static size_t drop_orphan_chunks(struct code_maps *maps)
{
	size_t live_rows = 0;

	for (size_t index = maps->chunks.count; index--;) {
		struct chunk_key key = *(const struct chunk_key *)table__key(&maps->chunks, index);

		if (code_maps__module(maps, key.module)) {
			live_rows +=
				((struct chunk_rows *)table__value(&maps->chunks, index))->count;
			continue;
		}
		set_entry(maps->bpf.chunks, &key, NULL);
		table__remove(&maps->chunks, &key);
	}
	return live_rows;
}

/* Leaves only the chunks' own rows, and the rules that those use. No walk sees them move. */
static void pack_rows(struct code_maps *maps)
{
	OWNED_MEM uint32_t *old_rows = TAKE_PTR(maps->rows.items);
	struct table old_rules = maps->rules;

	TABLE_FOR_EACH(&maps->chunks, index)
		set_entry(maps->bpf.chunks, table__key(&maps->chunks, index), NULL);
	++*maps->bpf.generation;
	maps__wait_for_programs();
	VEC_DONE(&maps->rows);
	start_rules(maps);
	TABLE_FOR_EACH(&maps->chunks, index) {
		struct chunk_rows *chunk = table__value(&maps->chunks, index);
		const uint32_t *rows = old_rows + chunk->first;

		chunk->first = maps->rows.count;
		for (uint32_t i = 0; i < chunk->count; i++)
			VEC_PUSH(&maps->rows,
				 (rows[i] & ~ROW_RULE_MASK) |
					 intern_rule(maps, table__key(&old_rules,
								      rows[i] & ROW_RULE_MASK)));
		publish_chunk(maps, table__key(&maps->chunks, index), chunk);
	}
	maps->kept_rules = maps->rules.count;
	table__done(&old_rules);
	log_debug("packing kept %zu rows and %zu rules", maps->rows.count, maps->rules.count);
}

struct parting {
	struct code_maps *maps;
	void (*on_forget)(void *context, const struct module *module);
	void *context;
};

static bool is_numbered(void *context, const struct module *module)
{
	const struct parting *parting = context;

	if (module_numbers__has(&parting->maps->numbers, module))
		return true;
	parting->on_forget(parting->context, module);
	return false;
}

/* BPF must not take a name for sent, if the runtime's own number goes to another file. */
static void release_number(void *context, uint32_t number)
{
	struct code_maps *maps = context;

	if (!runtimes__has_file(maps->runtimes, number))
		return;
	runtimes__release_file(maps->runtimes, number);
	++*maps->bpf.generation;
}

void code_maps__forget_idle(struct code_maps *maps,
			    void (*on_forget)(void *context, const struct module *module),
			    void *context)
{
	module_numbers__free_withdrawn(&maps->numbers, release_number, maps);
	modules__forget_unneeded(maps->modules, is_numbered,
				 &(struct parting){ maps, on_forget, context });

	size_t live_rows = drop_orphan_chunks(maps), dead_rows = maps->rows.count - live_rows;

	if (dead_rows > MAX(live_rows, FEW_DEAD_ROWS) ||
	    maps->rules.count > (maps->kept_rules + MAX_RULES) / 2)
		pack_rows(maps);
	log_debug("%zu files are still known", maps->numbers.by_number.count);
}
