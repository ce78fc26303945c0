#include "libtrace/stacks/moved_texts.h"

#include <bpf/bpf.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/elf/elf_file.h"
#include "libtrace/guard/remote.h"
#include "libtrace/kern/maps.h"

/* Text is moved as a program starts, while a JIT may make new mappings for ever. */
#define MAX_LOOKS 4
/* Node maps empty memory over its text, and is sampled while it fills that. */
#define MAX_SECOND_LOOKS 256
#define MAX_VERDICTS 8192
#define SAMPLES 16
#define SAMPLE_BYTES 256
#define MAX_PAGE_BYTES 65536

/* A process's own entry has no start. */
struct verdict_key {
	uint64_t tgid, address_space, start;
};

struct verdict {
	uint64_t end, offset;
	uint32_t module; /* MODULE_UNKNOWN if it is no file's */
	bool is_early;	 /* it lies in the place of a file's code, and can still be written */
	uint32_t looks, second_looks; /* in a process's own */
};

struct look {
	struct moved_texts *texts;
	const struct runtime_thread *thread;
	struct remote remote;
	struct procmaps maps;
	bool is_in_place; /* the last copy lies where a file has code */
};

/* Huge pages and shared memory show as files, but as ones that are gone. */
static bool may_be_copy(const struct procmap *map)
{
	return map->executable && (!map->inode || strstr(map->path, " (deleted)")) &&
	       strcmp(map->path, "[vdso]") != 0;
}

/* The next mapping of a file, unless that is the file's start. */
static const struct procmap *find_anchor(const struct procmaps *maps, const struct procmap *copy)
{
	for (const struct procmap *map = copy + 1;
	     map < maps->mappings.items + maps->mappings.count; map++) {
		if (map->inode && map->inode != copy->inode && !may_be_copy(map))
			return map->offset ? map : NULL;
	}
	return NULL;
}

/* Whether the copy holds this code, if the file's addresses lie that much higher in the process. */
static bool holds_code(struct look *look, const struct procmap *copy, const struct elf_file *elf,
		       const struct elf_segment *code, uint64_t bias)
{
	uint64_t address = code->address + bias;
	uint64_t start = MAX(copy->start, address), end = MIN(copy->end, address + code->file_size);
	char in_file[SAMPLE_BYTES], in_process[SAMPLE_BYTES];

	if (code->type != PT_LOAD || !(code->flags & PF_X) || start >= end ||
	    start - copy->start > code->offset)
		return false;
	look->is_in_place = true;

	size_t size = MIN(end - start, SAMPLE_BYTES);
	bool has_code = false;

	for (uint64_t i = 0; i < SAMPLES; i++) {
		uint64_t at = start + (end - start - size) * i / (SAMPLES - 1);

		if (elf_file__read(elf, code->offset + at - address, in_file, size) ||
		    !remote__read(&look->remote, at, in_process, size) ||
		    memcmp(in_file, in_process, size) != 0)
			return false;
		/* Padding, which is one word over and over, matches in the wrong place too. */
		has_code |= size > 4 && memcmp(in_file, in_file + 4, size - 4) != 0;
	}
	return has_code;
}

/* Two segments can share a page of the file, so the anchor is tried as a part of each. */
static bool find_offset(struct look *look, const struct procmap *copy, const struct procmap *anchor,
			const struct elf_file *elf, uint64_t *ret_offset)
{
	const struct elf_segment *data, *code;

	for (size_t i = 0; (data = elf_file__segment(elf, i)); i++) {
		uint64_t bias = anchor->start - anchor->offset + data->offset - data->address;

		if (data->type != PT_LOAD || anchor->offset + MAX_PAGE_BYTES <= data->offset ||
		    anchor->offset >= data->offset + data->file_size)
			continue;
		for (size_t j = 0; (code = elf_file__segment(elf, j)); j++) {
			*ret_offset = copy->start - bias - code->address + code->offset;
			if (holds_code(look, copy, elf, code, bias))
				return true;
		}
	}
	return false;
}

/* The oldest makes room. A walker may have the mapping in its cache, as anonymous. */
static void publish(struct moved_texts *texts, const struct moved_text_key *key,
		    const struct moved_text *text)
{
	struct moved_text_key *slot = &texts->published[texts->published_count % MAX_MOVED_TEXTS];
	struct moved_text old;
	bool is_new = bpf_map_lookup_elem(bpf_map__fd(texts->map), key, &old);

	if (!is_new && memcmp(&old, text, sizeof(old)) == 0)
		return;
	if (is_new) {
		maps__set(texts->map, slot, NULL);
		*slot = *key;
		texts->published_count++;
	}
	maps__set(texts->map, key, text);
	++*texts->generation;
}

static struct verdict judge(struct look *look, const struct procmap *copy)
{
	const struct procmap *anchor = find_anchor(&look->maps, copy);
	struct verdict verdict = { .end = copy->end };
	struct module *module;

	if (!anchor)
		return verdict;

	const struct mapped_file file = { .tgid = look->thread->tgid,
					  .tid = look->thread->tid,
					  .start = anchor->start,
					  .end = anchor->end,
					  .device = anchor->device,
					  .inode = anchor->inode,
					  .path = anchor->path };
	uint32_t number = look->texts->open(look->texts->context, &file, &module);

	look->is_in_place = false;
	if (!module || !module__elf(module) ||
	    !find_offset(look, copy, anchor, module__elf(module), &verdict.offset)) {
		verdict.is_early = look->is_in_place && copy->writable;
		return verdict;
	}

	struct file_identity identity = module__identity(module);

	verdict.module = number;
	publish(look->texts, &(struct moved_text_key){ copy->start, copy->end },
		&(struct moved_text){ verdict.offset, anchor->start, anchor->offset, identity.size,
				      identity.mtime_ns });
	return verdict;
}

/* Returns false if the process has had all its looks. */
static bool look_into(struct moved_texts *texts, const struct runtime_thread *thread, bool again)
{
	struct look look = { texts, thread, .remote.tid = thread->tid };
	struct verdict_key key = { thread->tgid, thread->address_space, 0 };
	struct verdict *process = table__insert(&texts->verdicts, &key, NULL);
	uint32_t *looks = again ? &process->second_looks : &process->looks;

	if (*looks == (again ? MAX_SECOND_LOOKS : MAX_LOOKS))
		return false;
	++*looks;
	remote__read_all_maps(&look.remote, &look.maps);
	VEC_FOR_EACH(&look.maps.mappings, map) {
		key.start = map->start;
		if (!may_be_copy(map) || texts->verdicts.count >= 2 * MAX_VERDICTS)
			continue;

		struct verdict verdict = judge(&look, map);

		*(struct verdict *)table__insert(&texts->verdicts, &key, NULL) = verdict;
	}
	procmaps__done(&look.maps);
	return true;
}

bool moved_texts__restore(struct moved_texts *texts, const struct runtime_thread *thread,
			  struct code_mapping *mapping)
{
	struct verdict_key key = { thread->tgid, thread->address_space, mapping->start };

	if (!texts->verdicts.count || texts->verdicts.count > MAX_VERDICTS) {
		moved_texts__forget(texts);
		texts->verdicts = TABLE_OF(struct verdict_key, struct verdict);
	}

	const struct verdict *verdict = table__find(&texts->verdicts, &key);
	bool has_looked =
		thread->tid && (!verdict || verdict->is_early) && look_into(texts, thread, verdict);

	verdict = table__find(&texts->verdicts, &key);
	if (verdict && verdict->module != MODULE_UNKNOWN && verdict->end == mapping->end) {
		mapping->module = verdict->module;
		mapping->offset = verdict->offset;
	}
	return !(has_looked && verdict && verdict->is_early);
}

void moved_texts__forget(struct moved_texts *texts)
{
	table__done(&texts->verdicts);
}
