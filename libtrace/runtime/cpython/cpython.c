/* Recognizes CPython 3.9 to 3.14, and says how its frames are laid out. */
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/base/utf8.h"
#include "libtrace/runtime/cpython/lines.h"
#include "libtrace/runtime/cpython/offsets.h"
#include "libtrace/runtime/exports.h"
#include "libtrace/runtime/function_parts.h"
#include "libtrace/runtime/runtime.h"

#define OLDEST_MINOR 9
#define KNOWN_RELEASES "3.9 to 3.14"

enum {
	EXPORT_ANY_RELEASE,
	EXPORT_RUNTIME,
	EXPORT_LOOP,
	EXPORT_VERSION,
	EXPORT_SINCE_3_9,
	EXPORT_SINCE_3_10,
	EXPORT_TRACED_REFERENCES,
	EXPORT_COUNT,
};

/* Before 3.11, code has no qualified name. */
static const struct cpython_layout layout_3_9 = {
	.runtime_interpreters = 32,
	.interpreter_threads = 8,
	.thread_next = 8,
	.thread_id = 176,
	.thread_frame = 24,
	.frame_previous = 24,
	.frame_code = 32,
	.entry = CPYTHON_ENTRY_ALWAYS,
	.code_name = 112,
	.code_file = 104,
	.frame_instruction = 104,
	.code_first_line = 40,
	.code_lines = 120,
	.ascii_size = 48,
	.compact_size = 72,
};

static const struct cpython_layout layout_3_11 = {
	.runtime_interpreters = 40,
	.interpreter_threads = 16,
	.thread_next = 8,
	.thread_id = 152,
	.thread_frame = 56,
	.has_cframe = true,
	.cframe_frame = 8,
	.cframe_previous = 16,
	.frame_previous = 48,
	.frame_code = 32,
	.frame_entry = 68,
	.entry = CPYTHON_ENTRY_FLAG,
	.code_name = 128,
	.code_file = 112,
	.frame_instruction = 56,
	.code_bytecode = 184,
	.code_first_line = 72,
	.code_lines = 136,
	.ascii_size = 48,
	.compact_size = 72,
};

static const struct cpython_layout layout_3_12 = {
	.runtime_interpreters = 40,
	.interpreter_threads = 72,
	.thread_next = 8,
	.thread_id = 136,
	.thread_frame = 56,
	.has_cframe = true,
	.cframe_previous = 8,
	.frame_previous = 8,
	.frame_entry = 70,
	.entry = CPYTHON_ENTRY_SHIM,
	.code_name = 128,
	.code_file = 112,
	.frame_instruction = 56,
	.code_bytecode = 192,
	.code_first_line = 68,
	.code_lines = 136,
	.ascii_size = 40,
	.compact_size = 56,
};

static const char *read_own_layout(const struct elf_file *elf, uint64_t runtime, uint32_t minor,
				   struct cpython_layout *layout)
{
	uint64_t words[CPYTHON_OFFSETS_WORDS];

	if (!elf_file__read_at(elf, runtime, words, sizeof(words)))
		words[0] = 0;
	return cpython_offsets__parse(words, minor, layout);
}

/* 0 for a release before the oldest that is known, since those do not say which they are. */
static uint32_t find_minor(const struct elf_file *elf, const struct export *exports)
{
	uint32_t version = 0;

	if (!exports[EXPORT_VERSION].address)
		return exports[EXPORT_SINCE_3_10].address  ? 10
		       : exports[EXPORT_SINCE_3_9].address ? 9
							   : 0;
	elf_file__read_at(elf, exports[EXPORT_VERSION].address, &version, sizeof(version));
	return version >> 24 == 3 ? (uint8_t)(version >> 16) : 0;
}

/* Returns NULL, or what is wrong with the build. */
static const char *find_layout(const struct elf_file *elf, const struct export *exports,
			       uint32_t minor, struct cpython_layout *layout)
{
	if (minor < OLDEST_MINOR || !exports[EXPORT_RUNTIME].address)
		return "is not a release from " KNOWN_RELEASES;
	if (minor >= CPYTHON_OFFSETS_MINOR)
		return read_own_layout(elf, exports[EXPORT_RUNTIME].address, minor, layout);
	if (exports[EXPORT_TRACED_REFERENCES].address)
		return "was built with Py_TRACE_REFS";
	*layout = minor == 12 ? layout_3_12 : minor == 11 ? layout_3_11 : layout_3_9;
	layout->minor = minor;
	if (minor == 10)
		layout->frame_instruction = 96;
	return NULL;
}

static bool is_file_name(const char *name)
{
	return text__starts_with(name, "python") || text__starts_with(name, "libpython");
}

static bool open_file(struct module *module, struct runtime_build *build)
{
	const struct elf_file *elf = module__elf(module);
	struct export exports[EXPORT_COUNT] = {
		[EXPORT_ANY_RELEASE] = { .name = "PyEval_EvalCode" },
		[EXPORT_RUNTIME] = { .name = "_PyRuntime" },
		[EXPORT_LOOP] = { .name = "_PyEval_EvalFrameDefault" },
		[EXPORT_VERSION] = { .name = "Py_Version" },
		[EXPORT_SINCE_3_9] = { .name = "PyCMethod_New" },
		[EXPORT_SINCE_3_10] = { .name = "PyIter_Send" },
		[EXPORT_TRACED_REFERENCES] = { .name = "_Py_ForgetReference" },
	};
	const struct export *loop = &exports[EXPORT_LOOP];
	struct runtime_file *file = &build->file;
	uint64_t offset;

	build->starts_coroutines =
		strstr(module__describe(module)->name, "greenlet") &&
		(exports__has(elf, "PyInit__greenlet") || exports__has(elf, "PyInit_greenlet"));
	if (build->starts_coroutines)
		return true;
	if (!is_file_name(module__describe(module)->name) &&
	    !elf_file__section_named(elf, ".PyRuntime") && !exports__has(elf, "_PyRuntime"))
		return false;
	exports__find(elf, exports, EXPORT_COUNT);
	if (!exports[EXPORT_ANY_RELEASE].size)
		return false;

	uint32_t minor = find_minor(elf, exports);
	char release[16];

	if (minor > CPYTHON_NEWEST_MINOR) {
		snprintf(release, sizeof(release), "3.%u", minor);
		runtime_build__refuse_release(build, release, KNOWN_RELEASES);
		return true;
	}

	const char *problem = find_layout(elf, exports, minor, &file->cpython);

	if (problem || !loop->size || !elf_file__address_to_offset(elf, loop->address, &offset)) {
		snprintf(build->problem, sizeof(build->problem), "%s",
			 problem ?: "hides its evaluation loop");
		return true;
	}
	file->has_chain = true;
	file->cpython.wants_lines = build->wants_lines;
	file->code_offset = offset;
	file->anchor = exports[EXPORT_RUNTIME].address - loop->address;
	build->loop[0] = (struct offset_range){ offset, offset + loop->size };
	function_parts__find(module, build->loop, MAX_LOOP_PARTS);
	return true;
}

/* Python stores Latin-1, UCS-2 or UCS-4. UTF-8 takes at most twice the bytes. */
static void to_utf8(const void *bytes, size_t size, size_t unit, char *out)
{
	bool is_valid = unit == 1 || unit == 2 || unit == 4;

	for (size_t at = 0; is_valid && at + unit <= size; at += unit) {
		uint32_t character = 0;

		memcpy(&character, (const char *)bytes + at, unit);
		out = utf8__put(out, character);
	}
	*out = '\0';
}

static bool format_name(const struct runtime_name *name, char text[RUNTIME_TEXT_BYTES])
{
	char function[2 * RUNTIME_FUNCTION_BYTES + 1], source[2 * RUNTIME_SOURCE_BYTES + 1];

	to_utf8(name->function, MIN(name->function_size, sizeof(name->function)),
		name->function_unit, function);
	to_utf8(name->source, MIN(name->source_size, sizeof(name->source)), name->source_unit,
		source);

	const char *slash = strrchr(source, '/');

	snprintf(text, RUNTIME_TEXT_BYTES, "%s%s (%s%s)", function,
		 name->function_size > sizeof(name->function) ? "..." : "",
		 !slash && name->source_size > sizeof(name->source) ? "..." : "",
		 slash ? slash + 1 : source);
	/* From 3.13 on, a constructor returns through a made-up frame of this name. */
	return strcmp(text, "__init__ (__init__)") != 0;
}

const struct runtime cpython_runtime = {
	.kind = RUNTIME_KIND(cpython),
	.name = "Python",
	.has_trampolines = true,
	.is_file_name = is_file_name,
	.open_file = open_file,
	.format_name = format_name,
	.finish_name = cpython__find_line,
};
