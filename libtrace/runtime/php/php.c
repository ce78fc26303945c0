/* Recognizes PHP 7.4 to 8.5, and says how its frames are laid out. */
#include <stdio.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/runtime/function_parts.h"
#include "libtrace/runtime/name_text.h"
#include "libtrace/runtime/php/jit.h"

/* The header that it sends is the only place where every release has its number. */
#define RELEASE_PREFIX "X-Powered-By: PHP/"
#define RELEASE_BYTES 16
#define SEARCH_BYTES (64 << 10)
#define MAX_SEARCHED_BYTES (64 << 20)

enum {
	EXPORT_LOOP,
	EXPORT_GLOBALS,
	EXPORT_THREAD_SAFE,
	EXPORT_CALLERS,
	EXPORT_COUNT = EXPORT_CALLERS + PHP_LOOP_CALLERS,
};

static const struct release {
	const char *series;
	uint32_t globals_frame, function_opcode_count, function_file, generator_frame;
} releases[] = {
	// clang-format off
	{ "7.4.", 488, 60, 136, 64 },
	{ "8.0.", 488, 68, 144, 56 },
	{ "8.1.", 488, 68, 144, 56 },
	{ "8.2.", 488, 80, 152, 56 },
	{ "8.3.", 488, 76, 144, 56 },
	{ "8.4.", 488, 96, 168, 56 },
	{ "8.5.", 512, 96, 168, 56 },
	// clang-format on
};

static bool read_release(const struct elf_file *elf, char ret_release[RELEASE_BYTES])
{
	const struct elf_section *data = elf_file__section_named(elf, ".rodata");
	const size_t prefix_size = strlen(RELEASE_PREFIX);

	for (uint64_t at = 0; data && at < MIN(data->size, MAX_SEARCHED_BYTES);
	     at += SEARCH_BYTES - prefix_size - RELEASE_BYTES) {
		size_t size = MIN(data->size - at, SEARCH_BYTES);
		OWNED_MEM char *bytes = elf_file__load(elf, data->offset + at, size, size);
		const char *found = bytes ? memmem(bytes, size, RELEASE_PREFIX, prefix_size) : NULL;

		if (!bytes)
			break;
		/* One that the end of this piece cuts is whole in the next. */
		if (found &&
		    (size < SEARCH_BYTES || found + prefix_size + RELEASE_BYTES <= bytes + size))
			return sscanf(found + prefix_size, "%15[0-9.]", ret_release) == 1;
	}
	return false;
}

static bool find_layout(const struct elf_file *elf, struct runtime_build *build)
{
	char release[RELEASE_BYTES];

	if (!read_release(elf, release)) {
		runtime_build__refuse(build, "does not say which release it is");
		return false;
	}
	for (const struct release *known = releases; known < releases + ARRAY_SIZE(releases);
	     known++) {
		if (text__starts_with(release, known->series)) {
			build->file.php = (struct php_layout){
				known->globals_frame, known->function_opcode_count,
				known->function_file, known->generator_frame, build->wants_lines
			};
			return true;
		}
	}
	runtime_build__refuse_release(build, release, "7.4 to 8.5");
	return false;
}

static bool is_file_name(const char *name)
{
	return text__starts_with(name, "php") || text__starts_with(name, "libphp");
}

static bool open_file(struct module *module, struct runtime_build *build)
{
	const struct elf_file *elf = module__elf(module);
	struct export exports[EXPORT_COUNT] = {
		[EXPORT_LOOP] = { .name = "execute_ex" },
		[EXPORT_GLOBALS] = { .name = "executor_globals" },
		[EXPORT_THREAD_SAFE] = { .name = "executor_globals_id" },
		[EXPORT_CALLERS] = { .name = "zend_execute" },
		{ .name = "zend_call_function" },
		{ .name = "zend_generator_resume" },
	};
	const struct export *loop = &exports[EXPORT_LOOP];
	struct runtime_file *file = &build->file;
	uint64_t offset;

	if (!is_file_name(module__describe(module)->name) && !exports__has(elf, "zend_execute"))
		return false;
	exports__find(elf, exports, EXPORT_COUNT);
	if (!exports[EXPORT_CALLERS].size)
		return false;
	if (!find_layout(elf, build))
		return true;
	if (!exports[EXPORT_GLOBALS].address || !loop->size ||
	    !elf_file__address_to_offset(elf, loop->address, &offset)) {
		runtime_build__refuse(build, exports[EXPORT_THREAD_SAFE].address
						     ? "is a thread-safe build"
						     : "hides its evaluation loop");
		return true;
	}
	file->has_chain = true;
	file->code_offset = offset;
	file->anchor = exports[EXPORT_GLOBALS].address - loop->address;
	build->loop[0] = (struct offset_range){ offset, offset + loop->size };
	function_parts__find(module, build->loop, MAX_LOOP_PARTS);
	php_jit__open_file(module, &exports[EXPORT_CALLERS], exports[EXPORT_GLOBALS].address,
			   build);
	return true;
}

static bool format_name(const struct runtime_name *name, char text[RUNTIME_TEXT_BYTES])
{
	struct runtime_name shown = *name;
	char *scope = (char *)shown.scope;

	/* An anonymous class's name goes on after a NUL with PATH:LINE, which may fill the room. */
	if (memchr(scope, ':', strnlen(scope, sizeof(shown.scope))))
		snprintf(scope, sizeof(shown.scope), "@anonymous");
	/* The code of a file has no name, and PHP's own traces call it this. */
	if (!shown.function_size)
		shown.function_size =
			snprintf((char *)shown.function, sizeof(shown.function), "{main}");
	runtime_name__format(&shown, "::", text);
	return true;
}

const struct runtime php_runtime = {
	.kind = RUNTIME_KIND(php),
	.name = "PHP",
	.is_file_name = is_file_name,
	.open_file = open_file,
	.format_name = format_name,
	.open_process = php_jit__open_process,
};
