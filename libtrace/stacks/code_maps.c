#include "libtrace/stacks/code_maps.h"

#include <bpf/bpf.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/table.h"
#include "libtrace/kern/maps.h"
#include "libtrace/stacks/module_numbers.h"
#include "libtrace/stacks/moved_texts.h"
#include "libtrace/stacks/rule_maps.h"
#include "libtrace/stacks/walk_ends.h"
#include "libtrace/sys/procmaps.h"

/* The capacity for one program. */
#define FILES 2048

/* A file that one process took with it may still be opened through the next. */
#define OPEN_ATTEMPTS 16

/* A round ends after this many new files, or this long. An open file pins its space and mount. */
#define ROUND_FILES 16
#define ROUND_NS (30 * NSEC_PER_SEC)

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
	size_t new_files;   /* in this round */
	struct table files; /* struct file_key to struct known_file */
	struct rule_maps rules;
	struct walk_ends walk_ends;
	struct moved_texts moved_texts;
};

static void publish_runtime_file(void *context, const struct runtime_file_key *key,
				 const struct runtime_file *file)
{
	struct code_maps *maps = context;

	maps__set(maps->bpf.runtime_files, key, file);
	*maps->bpf.runtime_files_exist = true;
}

static void publish_runtime_process(void *context, const struct runtime_process_key *key,
				    const struct runtime_process *process)
{
	const struct code_maps *maps = context;

	maps__set(maps->bpf.runtime_processes, key, process);
}

static uint32_t open_runtime_file(void *context, const struct mapped_file *file)
{
	return code_maps__number(context, file, NULL);
}

static uint32_t open_moved_runtime(void *context, const struct runtime_thread *thread,
				   struct procmap *map)
{
	struct code_mapping mapping = { map->start, map->end, map->offset, MODULE_ANONYMOUS, true };

	code_maps__restore(context, thread, &mapping);
	map->offset = mapping.offset;
	return mapping.module;
}

static uint32_t open_moved_file(void *context, const struct mapped_file *file,
				struct module **ret_module)
{
	uint32_t number = code_maps__number(context, file, NULL);

	*ret_module = code_maps__module(context, number);
	return number;
}

struct code_maps *code_maps__new(struct code_maps_bpf bpf, struct modules *modules, size_t scope)
{
	struct code_maps *maps = MEM_NEW(struct code_maps);

	maps->bpf = bpf;
	maps->modules = modules;
	maps->runtimes =
		runtimes__new(&(struct runtime_publisher){ .file = publish_runtime_file,
							   .process = publish_runtime_process,
							   .open = open_runtime_file,
							   .open_moved = open_moved_runtime,
							   .context = maps });
	maps->moved_texts = (struct moved_texts){ .open = open_moved_file,
						  .context = maps,
						  .map = bpf.moved_texts,
						  .generation = bpf.generation };
	maps->factor = scope;
	module_numbers__init(&maps->numbers, modules__vdso(modules), clock__monotonic_ns());
	maps->files = TABLE_OF(struct file_key, struct known_file);
	rule_maps__init(&maps->rules,
			(struct rule_maps_bpf){ bpf.chunks, bpf.rows, bpf.rules, bpf.generation },
			scope);
	bpf_map__set_max_entries(bpf.files, FILES * maps->factor);
	return maps;
}

void code_maps__free(struct code_maps *maps)
{
	if (!maps)
		return;
	runtimes__free(maps->runtimes);
	moved_texts__forget(&maps->moved_texts);
	rule_maps__done(&maps->rules);
	module_numbers__done(&maps->numbers);
	table__done(&maps->files);
	free(maps);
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
		maps__start_afresh(maps->bpf.files, &maps->files);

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

bool code_maps__restore(struct code_maps *maps, const struct runtime_thread *thread,
			struct code_mapping *mapping)
{
	return moved_texts__restore(&maps->moved_texts, thread, mapping);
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

struct unwind_rule code_maps__rule(struct code_maps *maps, uint64_t word)
{
	struct module *module = code_maps__module(maps, word__module(word));

	if (word__kind(word) != WORD_MODULE || !module)
		return (struct unwind_rule){ .kind = UNWIND_KIND_FRAME_POINTER };
	return rule_maps__find(&maps->rules, word, module__unwind_table(module));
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
		maps__set(maps->bpf.files, &key, NULL);
		table__remove(&maps->files, &key);
	}
	maps->new_files = 0;
	moved_texts__forget(&maps->moved_texts);
	runtimes__begin_round(maps->runtimes);
	++*maps->bpf.generation;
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
	rule_maps__forget_orphans(&maps->rules, &maps->numbers);
	log_debug("%zu files are still known", maps->numbers.by_number.count);
}
