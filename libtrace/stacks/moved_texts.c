#include "libtrace/stacks/moved_texts.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/elf/elf_file.h"
#include "libtrace/guard/remote.h"

/* Text is moved as a program starts, while a JIT may make new mappings for ever. */
#define MAX_LOOKS 4
#define MAX_VERDICTS 8192
#define SAMPLE_BYTES 256
#define MAX_PAGE_BYTES 65536

/* A process's own entry has no start. */
struct verdict_key {
	uint64_t tgid, address_space, start;
};

struct verdict {
	uint64_t end, offset;
	uint32_t module; /* MODULE_UNKNOWN if it is no file's */
	uint32_t looks;	 /* in a process's own */
};

struct look {
	struct moved_texts *texts;
	const struct runtime_thread *thread;
	struct remote remote;
	struct procmaps maps;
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
	start += (end - start) / 2;

	size_t size = MIN(end - start, SAMPLE_BYTES);

	return !elf_file__read(elf, code->offset + start - address, in_file, size) &&
	       remote__read(&look->remote, start, in_process, size) &&
	       memcmp(in_file, in_process, size) == 0;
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

	if (!module || !module__elf(module) ||
	    !find_offset(look, copy, anchor, module__elf(module), &verdict.offset))
		return verdict;

	struct file_identity identity = module__identity(module);

	verdict.module = number;
	look->texts->publish(look->texts->context,
			     &(struct moved_text_key){ copy->start, copy->end },
			     &(struct moved_text){ verdict.offset, anchor->start, anchor->offset,
						   identity.size, identity.mtime_ns });
	return verdict;
}

static void look_into(struct moved_texts *texts, const struct runtime_thread *thread)
{
	struct look look = { texts, thread, .remote.tid = thread->tid };
	struct verdict_key key = { thread->tgid, thread->address_space, 0 };
	struct verdict *process = table__insert(&texts->verdicts, &key, NULL);

	if (process->looks == MAX_LOOKS)
		return;
	process->looks++;
	remote__read_all_maps(&look.remote, &look.maps);
	VEC_FOR_EACH(&look.maps.mappings, map) {
		key.start = map->start;
		if (!may_be_copy(map) || texts->verdicts.count >= 2 * MAX_VERDICTS)
			continue;

		struct verdict verdict = judge(&look, map);

		*(struct verdict *)table__insert(&texts->verdicts, &key, NULL) = verdict;
	}
	procmaps__done(&look.maps);
}

void moved_texts__restore(struct moved_texts *texts, const struct runtime_thread *thread,
			  struct code_mapping *mapping)
{
	struct verdict_key key = { thread->tgid, thread->address_space, mapping->start };

	if (!texts->verdicts.count || texts->verdicts.count > MAX_VERDICTS) {
		moved_texts__forget(texts);
		texts->verdicts = TABLE_OF(struct verdict_key, struct verdict);
	}
	if (thread->tid && !table__find(&texts->verdicts, &key))
		look_into(texts, thread);

	const struct verdict *verdict = table__find(&texts->verdicts, &key);

	if (verdict && verdict->module != MODULE_UNKNOWN && verdict->end == mapping->end) {
		mapping->module = verdict->module;
		mapping->offset = verdict->offset;
	}
}

void moved_texts__forget(struct moved_texts *texts)
{
	table__done(&texts->verdicts);
}
