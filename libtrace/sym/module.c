#include <inttypes.h>

#include "libtrace/base/mem.h"
#include "libtrace/elf/vdso_jumps.h"
#include "libtrace/sym/module_internal.h"
#include "libtrace/unwind/unwind_table.h"

struct file_identity module__identity(const struct module *module)
{
	return module->identity;
}

const struct frame_module *module__describe(const struct module *module)
{
	return &module->description;
}

bool module__is_raw_code(const struct module *module)
{
	return module->open_error == ENOEXEC;
}

struct elf_file *module__elf(struct module *module)
{
	return module->elf;
}

struct unwind_table *module__unwind_table(struct module *module)
{
	if (module->elf && !module->unwind_table)
		module->unwind_table = unwind_table__new(module->elf);
	return module->unwind_table;
}

static struct function_names *names_of(struct module *module)
{
	if (!module->names)
		module->names = function_names__new(module->elf, &module->debug);
	return module->names;
}

/* Takes the text. */
static const char *keep(struct module *module, char *text)
{
	OWNED_MEM char *owned = text;

	return pool__string(&module->strings, owned);
}

static void set_name(struct module *module, struct frame *frame, struct function_name name)
{
	frame->name = keep(module, name.text);
	frame->kind = name.demangled ? FRAME_CXX : FRAME_NATIVE;
	frame->unnamed = false;
}

static void set_placeholder(struct module *module, struct frame *frame, uint64_t start)
{
	frame->name = keep(module, mem__printf("%s+0x%" PRIx64, module->description.name, start));
	frame->offset = frame->address - start;
	frame->unnamed = true;
}

static bool find_cfi_start(struct module *module, uint64_t file_offset, uint64_t *ret_address)
{
	uint64_t start;

	return !unwind_table__function_start(module__unwind_table(module), file_offset, &start) &&
	       start <= file_offset && elf_file__offset_to_address(module->elf, start, ret_address);
}

static bool find_vdso_entry(struct module *module, uint64_t start, struct function_name *ret_name)
{
	uint64_t entry;

	if (module != module->modules->vdso || !vdso_jumps__find(module->elf, start, &entry) ||
	    !function_names__find(module->names, entry, ret_name))
		return false;
	ret_name->start = start;
	return true;
}

static void name_function(struct module *module, struct frame *frame)
{
	struct function_names *names = names_of(module);
	uint64_t start = frame->address;
	struct function_name name;

	if (!function_names__find(names, frame->address, &name)) {
		bool has_cfi = find_cfi_start(module, frame->file_offset, &start);

		if (!function_names__find_label(names, frame->address, has_cfi ? &start : NULL,
						&name) &&
		    !find_vdso_entry(module, start, &name)) {
			set_placeholder(module, frame, start);
			return;
		}
	}
	set_name(module, frame, name);
	frame->offset = frame->address - name.start;
}

static struct dwarf_source *dwarf_of(struct module *module)
{
	struct dwarf_source *source = &module->dwarf;

	if (!source->elf && !source->failed) {
		source->elf = elf_file__has_dwarf(module->elf) ? module->elf
							       : debug_file__get(&module->debug);
		source->failed = !elf_file__has_dwarf(source->elf);
		if (!source->failed)
			source->supplement = debug_file__supplement(&module->debug, source->elf);
	}
	return source;
}

/* Makes frames of what is inlined at out[0], which moves up to be the last of them. */
static size_t add_source(struct module *module, struct frame *out, size_t max)
{
	struct modules *modules = module->modules;
	const struct frame function = out[0];
	struct source_frames found;
	size_t count = 0;

	dwarf_worker__find(modules->dwarf_worker, dwarf_of(module), function.address, &found);

	size_t wanted = MIN(found.count, modules->options.inlines ? max : 1);
	for (size_t i = found.count - wanted; i < found.count; i++) {
		const struct source_frame *source = &found.frames[i];
		struct frame frame = function;

		frame.inlined = i + 1 < found.count;
		if (source->symbol[0] && (frame.inlined || frame.unnamed))
			set_name(module, &frame,
				 function_names__present(module->names, source->symbol));
		else if (frame.inlined)
			continue;
		if (modules->options.lines && source->file[0] && source->line) {
			frame.file = pool__string(&module->strings, source->file);
			frame.line = source->line;
		}
		out[count++] = frame;
	}
	return MAX(count, 1);
}

size_t module__resolve(struct module *module, uint64_t file_offset, struct frame *out, size_t max)
{
	const struct frame bare = { .module = &module->description,
				    .address = file_offset,
				    .file_offset = file_offset };

	out[0] = bare;
	if (module->elf && !module->changed &&
	    elf_file__offset_to_address(module->elf, file_offset, &out->address)) {
		name_function(module, out);

		size_t count = module->modules->dwarf_worker ? add_source(module, out, max) : 1;
		/* Asked last, so that no write can slip in between this and the reading. */
		module->changed = elf_file__changed(module->elf);
		if (!module->changed)
			return count;
		out[0] = bare;
	}
	set_placeholder(module, out, file_offset);
	return 1;
}

static bool hangs(const struct module *module)
{
	const struct guarded_file *file = module->elf ? elf_file__source(module->elf) : NULL;

	return file ? guarded_file__hangs(file) : module->open_error == ETIMEDOUT;
}

static char *advise(struct module *module)
{
	const char *build_id = module->description.build_id;

	if (module->open_error == EPERM)
		return mem__strdup("its file cannot be opened: CAP_SYS_PTRACE would reach other "
				   "users' and containers' files, and CAP_CHECKPOINT_RESTORE "
				   "deleted ones");
	if (hangs(module))
		return mem__strdup("its file system did not answer");
	if (module__is_raw_code(module))
		return mem__strdup("it is not an ELF file, or is damaged");
	if (!module->elf)
		return mem__strdup("its file was gone before it could be opened");
	if (module->changed)
		return mem__strdup("its file was overwritten or lost during the trace");
	if (function_names__are_complete(names_of(module)))
		return mem__strdup("its symbol table does not cover that code");
	if (module->debug.refused_path)
		return mem__printf("%s is from another build: install the matching debug file",
				   module->debug.refused_path);
	if (!build_id)
		return mem__strdup("it is stripped and has no build-id: run an unstripped build");

	OWNED_MEM char *path = debug_file__path(build_id);
	return mem__printf("install its debug package (%s)%s", path,
			   module->modules->debuginfod ? "" : " or try --debuginfod");
}

const char *modules__advice(struct modules *modules, const struct frame_module *description)
{
	VEC_FOR_EACH(&modules->all, module) {
		if (&(*module)->description == description)
			return keep(*module, advise(*module));
	}
	return NULL;
}
