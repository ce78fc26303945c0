/* Recognizes Ruby 3.1 to 4.0, and says how its frames are laid out. */
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/runtime/exports.h"
#include "libtrace/runtime/function_parts.h"
#include "libtrace/runtime/name_text.h"
#include "libtrace/runtime/ruby/landmarks.h"
#include "libtrace/runtime/thread_local.h"

#define RELEASE_BYTES 16

enum {
	EXPORT_RELEASE,
	EXPORT_EVAL,
	EXPORT_LOOP, /* before 3.3 */
	EXPORT_COUNT,
};

/* In a build's places. */
enum {
	PLACE_CODE,
	PLACE_CODE_SIZE,
};

static const struct release {
	const char *prefix;
	struct ruby_layout layout;
} releases[] = {
	{ "3.1.",
	  { .thread_context = 40,
	    .frame_size = 64,
	    .body_lines = 120,
	    .has_short_strings = true } },
	{ "3.2.", { .thread_context = 48, .frame_size = 64, .body_lines = 112 } },
	{ "3.3.", { .thread_context = 48, .frame_size = 56, .body_lines = 112 } },
	{ "3.4.", { .thread_context = 48, .frame_size = 56, .body_lines = 112 } },
	{ "4.0.", { .thread_context = 48, .frame_size = 56, .body_lines = 112 } },
};

static bool find_layout(const struct elf_file *elf, const struct export *export,
			struct runtime_build *build)
{
	char release[RELEASE_BYTES] = "";

	elf_file__read_at(elf, export->address, release, MIN(export->size, sizeof(release) - 1));
	release[strspn(release, "0123456789.")] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(releases); i++) {
		if (text__starts_with(release, releases[i].prefix)) {
			build->file.ruby = releases[i].layout;
			return true;
		}
	}
	runtime_build__refuse_release(build, release, "3.1 to 4.0");
	return false;
}

/* rb_vm_exec() is the loop, since it calls YJIT's code as well as the interpreter proper. */
static bool find_loop(struct module *module, const struct export *exports,
		      struct runtime_build *build)
{
	const struct elf_file *elf = module__elf(module);
	struct unwind_table *table = module__unwind_table(module);
	const struct export *loop = &exports[EXPORT_LOOP];
	uint64_t offset;

	if (!elf_file__code_offset(elf, loop->size ? loop->address : exports[EXPORT_EVAL].address,
				   &offset))
		return false;
	build->loop[0] = loop->size ? (struct offset_range){ offset, offset + loop->size }
				    : ruby_landmarks__loop(elf, table, offset);
	if (!build->loop[0].end)
		return false;
	build->hidden = ruby_landmarks__core(elf, table, build->loop[0].start);
	function_parts__find(module, build->loop, MAX_LOOP_PARTS);
	return true;
}

/* The loop stands in for the runtime's globals. */
static bool find_variables(const struct elf_file *elf, struct runtime_build *build)
{
	uint64_t offset = build->loop[0].start, id_names = ruby_landmarks__id_names(elf);
	const struct elf_segment *code = elf_file__segment_at_offset(elf, offset);

	if (!code)
		return false;

	uint64_t globals = code->address + offset - code->offset;

	build->file.code_offset = offset;
	build->file.ruby.id_names = id_names ? (int32_t)(id_names - globals) : 0;
	build->places[PLACE_CODE] = code->address - globals;
	build->places[PLACE_CODE_SIZE] = code->file_size;
	return thread_local__find(elf, globals, &build->file.ruby.locals);
}

static bool is_file_name(const char *name)
{
	return text__starts_with(name, "ruby") || text__starts_with(name, "libruby");
}

static bool open_file(struct module *module, struct runtime_build *build)
{
	const struct elf_file *elf = module__elf(module);
	struct export exports[EXPORT_COUNT] = {
		[EXPORT_RELEASE] = { .name = "ruby_version" },
		[EXPORT_EVAL] = { .name = "rb_iseq_eval" },
		[EXPORT_LOOP] = { .name = "rb_vm_exec" },
	};

	if (!exports__has(elf, "ruby_run_node"))
		return false;
	exports__find(elf, exports, EXPORT_COUNT);
	if (!find_layout(elf, &exports[EXPORT_RELEASE], build))
		return true;
	if (!build->wants_lines)
		build->file.ruby.body_lines = 0;
	if (!find_loop(module, exports, build))
		runtime_build__refuse(build, "hides its evaluation loop");
	else if (!find_variables(elf, build))
		runtime_build__refuse(build, "has no thread-local variables");
	else
		build->file.has_chain = true;
	return true;
}

static bool format_name(const struct runtime_name *name, char text[RUNTIME_TEXT_BYTES])
{
	runtime_name__format(name, "", text);
	if (name->flags == RUBY_CODE_C)
		snprintf(strchr(text, '\0'), RUNTIME_TEXT_BYTES - strlen(text), " (cfunc)");
	return true;
}

static int open_process(struct peek *peek, const struct runtime_build *build, uint64_t globals,
			struct runtime_process *process, char ret_reason[RUNTIME_TEXT_BYTES])
{
	process->ruby = (struct ruby_process){ globals + build->places[PLACE_CODE],
					       build->places[PLACE_CODE_SIZE] };
	return 0;
}

const struct runtime ruby_runtime = {
	.kind = RUNTIME_KIND(ruby),
	.name = "Ruby",
	.has_coroutines = true,
	.is_file_name = is_file_name,
	.open_file = open_file,
	.format_name = format_name,
	.open_process = open_process,
};
