/* Recognizes the V8 of Node 18 to 26, and finds the builtins that run JavaScript's frames. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "libtrace/base/text.h"
#include "libtrace/runtime/exports.h"
#include "libtrace/runtime/v8/frames.h"
#include "libtrace/runtime/v8/metadata.h"
#include "libtrace/runtime/v8/text.h"
#include "libtrace/unwind/cfi_index.h"

#define OLDEST_RELEASE 1002
#define NEWEST_RELEASE 1406
#define MIN_BUILTINS_BYTES (512 << 10)
/* V8 opens its perf map as it starts. */
#define EARLY_DESCRIPTORS 64

_Static_assert(sizeof(struct v8_process) <= sizeof(((struct runtime_build *)NULL)->places),
	       "a build keeps its layout in its places");

static bool is_file_name(const char *name)
{
	return strcmp(name, "node") == 0 || strcmp(name, "nodejs") == 0 ||
	       text__starts_with(name, "libnode.so");
}

/* They have no symbols in a stripped file, but they are its one large piece of code with no CFI. */
static bool find_builtins(const struct elf_file *elf, struct runtime_file *file)
{
	const struct elf_section *text = elf_file__section_named(elf, ".text");
	struct cfi_index *index = cfi_index__new(elf, CFI_EH_FRAME);
	struct code_range gap = { 0 };
	uint64_t offset;

	if (text && index)
		gap = cfi_index__widest_gap(
			index, (struct code_range){ text->address, text->address + text->size });
	cfi_index__free(index);
	if (gap.end - gap.start < MIN_BUILTINS_BYTES ||
	    !elf_file__code_offset(elf, gap.start, &offset))
		return false;
	file->code_offset = file->jit_offset = offset;
	file->jit_size = gap.end - gap.start;
	return true;
}

static bool open_file(struct module *module, struct runtime_build *build)
{
	const struct elf_file *elf = module__elf(module);
	struct v8_metadata metadata;

	if (!exports__has(elf, "v8dbg_SmiTagMask"))
		return false;

	const char *missing = v8_metadata__read(elf, &metadata);
	const struct v8_process process = { .layout = metadata.layout, .code = metadata.code };

	if (metadata.major &&
	    (metadata.code.release < OLDEST_RELEASE || metadata.code.release > NEWEST_RELEASE))
		runtime_build__refuse(
			build, "has V8 %u.%u, and only 10.2 to 14.6 (Node 18 to 26) are known",
			metadata.major, metadata.minor);
	else if (missing)
		runtime_build__refuse(build, "does not export %s", missing);
	else if (metadata.pointer_size_log2 != 3)
		runtime_build__refuse(build, "was built with compressed pointers");
	else if (!find_builtins(elf, &build->file))
		runtime_build__refuse(build, "hides its builtins");
	memcpy(build->places, &process, sizeof(process));
	return true;
}

static bool writes_perf_map(uint32_t tid)
{
	for (int fd = 0; fd < EARLY_DESCRIPTORS; fd++) {
		char link[64], path[PATH_MAX];

		snprintf(link, sizeof(link), "/proc/%u/fd/%d", tid, fd);

		ssize_t size = readlink(link, path, sizeof(path) - 1);

		path[size > 0 ? size : 0] = '\0';
		if (text__starts_with(path, "/tmp/perf-") && text__ends_with(path, ".map"))
			return true;
	}
	return false;
}

static int open_process(struct peek *peek, const struct runtime_build *build, uint64_t globals,
			struct runtime_process *process, char ret_reason[RUNTIME_TEXT_BYTES])
{
	memcpy(&process->v8, build->places, sizeof(process->v8));
	process->v8.has_perf_map = writes_perf_map(peek->tid);
	return 0;
}

const struct runtime v8_runtime = {
	.kind = RUNTIME_KIND(v8),
	.name = "JavaScript",
	.is_file_name = is_file_name,
	.open_file = open_file,
	.format_name = v8__format_name,
	.open_process = open_process,
	.copy_name = v8__copy_name,
	.name_frame = v8__name_inlined,
};
