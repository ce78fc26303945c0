#include <string.h>
#include <sys/auxv.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/sym/module_internal.h"
#include "libtrace/sys/procmaps.h"
#include "libtrace/unwind/unwind_table.h"

#define DELETED_SUFFIX " (deleted)"

struct modules *modules__new(const struct symbol_options *options)
{
	struct modules *modules = MEM_NEW(struct modules);

	modules->options = *options;
	modules->files = target_files__new();
	modules->debuginfod = options->debuginfod ? debuginfod__new() : NULL;
	modules->dwarf_worker = options->inlines || options->lines ? dwarf_worker__new() : NULL;
	modules->by_identity = TABLE_OF(struct file_identity, struct module *);
	return modules;
}

static void free_module(struct module *module)
{
	function_names__free(module->names);
	if (module->unwind_table)
		unwind_table__free(module->unwind_table);
	debug_file__done(&module->debug);
	if (module == module->modules->vdso)
		elf_file__free(module->elf);
	pool__done(&module->strings);
	free(module);
}

void modules__free(struct modules *modules)
{
	if (!modules)
		return;
	dwarf_worker__free(modules->dwarf_worker);
	VEC_FOR_EACH(&modules->all, module)
		free_module(*module);
	VEC_DONE(&modules->all);
	target_files__free(modules->files);
	debuginfod__free(modules->debuginfod);
	table__done(&modules->by_identity);
	free(modules);
}

static void forget(struct modules *modules, struct module *module)
{
	struct elf_file *files[] = { module->elf, module->debug.found, module->debug.supplement };

	for (size_t i = modules->by_identity.count; i--;) {
		struct file_identity key =
			*(const struct file_identity *)table__key(&modules->by_identity, i);

		if (*(struct module **)table__value(&modules->by_identity, i) == module)
			table__remove(&modules->by_identity, &key);
	}
	if (modules->dwarf_worker)
		dwarf_worker__forget(modules->dwarf_worker, &module->dwarf);
	free_module(module);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		target_files__close(modules->files, files[i]);
}

void modules__forget_unneeded(struct modules *modules,
			      bool (*is_needed)(void *context, const struct module *module),
			      void *context)
{
	for (size_t i = modules->all.count; i--;) {
		struct module *module = modules->all.items[i];

		if (module == modules->vdso || is_needed(context, module))
			continue;
		modules->all.items[i] = modules->all.items[--modules->all.count];
		forget(modules, module);
	}
	target_files__forget_roots(modules->files);
}

const char *modules__problem(const struct modules *modules)
{
	return modules->debuginfod ? debuginfod__problem(modules->debuginfod) : NULL;
}

static struct module *add_module(struct modules *modules, const char *path)
{
	struct module *module = MEM_NEW(struct module);

	path = pool__string(&module->strings, path);

	const char *slash = strrchr(path, '/');

	module->modules = modules;
	module->mapping.path = path;
	module->description.path = path;
	module->description.name = slash ? slash + 1 : path;
	if (!module->description.name[0])
		module->description.name = "[unknown]";
	VEC_PUSH(&modules->all, module);
	return module;
}

static void attach_file(struct module *module, struct elf_file *elf)
{
	module->elf = elf;
	module->description.build_id = elf_file__build_id(elf);
	module->debug = (struct debug_file){ .files = module->modules->files,
					     .debuginfod = module->modules->debuginfod,
					     .mapping = &module->mapping,
					     .stripped = elf };
}

static char *without_suffix(const char *path)
{
	size_t length = path ? strlen(path) : 0;

	if (length && text__ends_with(path, DELETED_SUFFIX))
		length -= strlen(DELETED_SUFFIX);
	return mem__printf("%.*s", (int)length, path ?: "");
}

static struct module *known_module(const struct modules *modules, const struct file_identity *key)
{
	struct module **found = table__find(&modules->by_identity, key);

	return found ? *found : NULL;
}

static struct module *remember(struct module *module, const struct file_identity *key)
{
	*(struct module **)table__insert(&module->modules->by_identity, key, NULL) = module;
	return module;
}

/* A maps file gives only an inode, which may have been rewritten or reused since we last saw it. */
static bool is_outdated(const struct module *module, const struct mapped_file *mapping)
{
	if (mapping->size)
		return false;
	return module->elf ? elf_file__changed(module->elf)
			   : strcmp(module->mapping.path, mapping->path) != 0;
}

struct module *modules__open(struct modules *modules, const struct mapped_file *file)
{
	struct file_identity key = { file->device, file->inode, file->size, file->mtime_ns };
	struct module *module = known_module(modules, &key);
	struct file_identity opened = key;
	struct mapped_file mapping = *file;
	OWNED_MEM char *path = without_suffix(file->path);

	mapping.path = path;
	if (module && is_outdated(module, &mapping))
		module = NULL;
	if (module &&
	    (module->elf || module__is_raw_code(module) || module->open_error == ETIMEDOUT))
		return module;

	struct elf_file *elf = target_files__open_mapped(modules->files, &mapping, &opened);
	int open_error = elf ? 0 : errno;
	struct module *twin = elf && !module ? known_module(modules, &opened) : NULL;
	if (twin && twin->elf) {
		target_files__close(modules->files, elf);
		return remember(twin, &key);
	}

	module = module ?: add_module(modules, mapping.path);
	module->mapping = mapping;
	module->mapping.path = pool__string(&module->strings, path);
	module->identity = opened;
	module->open_error = open_error;
	if (elf) {
		attach_file(module, elf);
		debug_file__search_target(&module->debug, modules->dwarf_worker);
		remember(module, &opened);
	}
	return remember(module, &key);
}

static struct elf_file *copy_own_vdso(void)
{
	uintptr_t start = getauxval(AT_SYSINFO_EHDR);
	OWNED_PROCMAPS maps = {};

	procmaps__read(&maps, 0, PROCMAPS_EXECUTABLE);

	const struct procmap *map = procmaps__find(&maps, start);
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	return map ? elf_file__from_memory((const void *)start, map->end - start) : NULL;
}

struct module *modules__vdso(struct modules *modules)
{
	if (modules->vdso)
		return modules->vdso;

	struct elf_file *elf = copy_own_vdso();
	modules->vdso = add_module(modules, "[vdso]");
	if (elf)
		attach_file(modules->vdso, elf);
	return modules->vdso;
}
