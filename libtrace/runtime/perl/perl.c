/* Recognizes Perl 5.32 to 5.44, and says where its interpreter is. */
#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/runtime/exports.h"
#include "libtrace/runtime/name_text.h"
#include "libtrace/runtime/runtime.h"
#include "libtrace/runtime/thread_local.h"

#define OLDEST_VERSION 32
#define NEWEST_VERSION 44
#define KNOWN_RELEASES "5.32 to 5.44"

enum {
	EXPORT_LOOP,
	EXPORT_DEBUG_LOOP,
	EXPORT_REVISION,
	EXPORT_VERSION,
	EXPORT_SUBVERSION,
	/* With threads; the second since 5.36. */
	EXPORT_KEY,
	EXPORT_CURRENT,
	/* Without. */
	EXPORT_OP,
	EXPORT_STATEMENT,
	EXPORT_ARGUMENTS,
	EXPORT_STACK,
	EXPORT_COUNT,
};

static uint8_t read_byte(const struct elf_file *elf, const struct export *export)
{
	uint8_t byte;

	return export->size && elf_file__read_at(elf, export->address, &byte, 1) ? byte : 0;
}

static bool find_variables(const struct elf_file *elf, const struct export *exports,
			   unsigned int version, struct perl_layout *layout)
{
	uint64_t globals = exports[EXPORT_LOOP].address;

	if (exports[EXPORT_STACK].size) {
		layout->home = PERL_HOME_GLOBALS;
		layout->op = (int32_t)(exports[EXPORT_OP].address - globals);
		layout->statement = (int32_t)(exports[EXPORT_STATEMENT].address - globals);
		layout->arguments = (int32_t)(exports[EXPORT_ARGUMENTS].address - globals);
		layout->stack = (int32_t)(exports[EXPORT_STACK].address - globals);
		return true;
	}
	layout->op = 8;
	layout->statement = version == 32 ? 224 : 208;
	layout->arguments = layout->statement + 8;
	layout->stack = layout->statement + 16;
	if (exports[EXPORT_CURRENT].size && thread_local__find(elf, globals, &layout->current)) {
		layout->home = PERL_HOME_THREAD_LOCAL;
		layout->current.offset += (int32_t)exports[EXPORT_CURRENT].address;
		return true;
	}
	layout->home = PERL_HOME_KEY;
	layout->key = (int32_t)(exports[EXPORT_KEY].address - globals);
	return exports[EXPORT_KEY].size;
}

static bool find_loop(const struct elf_file *elf, const struct export *loop,
		      struct offset_range *range)
{
	if (!loop->size || !elf_file__address_to_offset(elf, loop->address, &range->start))
		return false;
	range->end = range->start + loop->size;
	return true;
}

static bool is_file_name(const char *name)
{
	return text__starts_with(name, "perl") || text__starts_with(name, "libperl");
}

static bool open_file(struct module *module, struct runtime_build *build)
{
	const struct elf_file *elf = module__elf(module);
	struct export exports[EXPORT_COUNT] = {
		[EXPORT_LOOP] = { .name = "Perl_runops_standard" },
		[EXPORT_DEBUG_LOOP] = { .name = "Perl_runops_debug" },
		[EXPORT_REVISION] = { .name = "PL_revision" },
		[EXPORT_VERSION] = { .name = "PL_version" },
		[EXPORT_SUBVERSION] = { .name = "PL_subversion" },
		[EXPORT_KEY] = { .name = "PL_thr_key" },
		[EXPORT_CURRENT] = { .name = "PL_current_context" },
		[EXPORT_OP] = { .name = "PL_op" },
		[EXPORT_STATEMENT] = { .name = "PL_curcop" },
		[EXPORT_ARGUMENTS] = { .name = "PL_curstack" },
		[EXPORT_STACK] = { .name = "PL_curstackinfo" },
	};
	struct runtime_file *file = &build->file;
	char release[sizeof("255.255.255")];

	if (!exports__has(elf, exports[EXPORT_LOOP].name))
		return false;
	exports__find(elf, exports, EXPORT_COUNT);
	if (!find_loop(elf, &exports[EXPORT_LOOP], &build->loop[0]))
		return false;
	find_loop(elf, &exports[EXPORT_DEBUG_LOOP], &build->loop[1]);

	uint8_t revision = read_byte(elf, &exports[EXPORT_REVISION]);
	uint8_t version = read_byte(elf, &exports[EXPORT_VERSION]);

	snprintf(release, sizeof(release), "%u.%u.%u", revision, version,
		 read_byte(elf, &exports[EXPORT_SUBVERSION]));
	if (revision != 5 || version < OLDEST_VERSION || version > NEWEST_VERSION) {
		runtime_build__refuse_release(build, release, KNOWN_RELEASES);
	} else if (version % 2) {
		runtime_build__refuse(build, "is the development release %s", release);
	} else if (!find_variables(elf, exports, version, &file->perl)) {
		runtime_build__refuse(build, "was built with multiplicity but no threads");
	} else {
		file->has_chain = true;
		file->code_offset = build->loop[0].start;
		file->perl.has_aux_in_body = version >= 36;
		file->perl.wants_lines = build->wants_lines;
	}
	return true;
}

static bool format_name(const struct runtime_name *name, char text[RUNTIME_TEXT_BYTES])
{
	static const char *const titles[] = { [PERL_CODE_MAIN] = "<main>",
					      [PERL_CODE_REQUIRE] = "<require>",
					      [PERL_CODE_EVAL] = "<eval>" };
	struct runtime_name titled = *name;

	if (name->flags != PERL_CODE_SUB && name->flags < ARRAY_SIZE(titles))
		titled.function_size = snprintf((char *)titled.function, sizeof(titled.function),
						"%s", titles[name->flags]);
	runtime_name__format(&titled, "::", text);
	return true;
}

const struct runtime perl_runtime = {
	.kind = RUNTIME_KIND(perl),
	.name = "Perl",
	.is_file_name = is_file_name,
	.open_file = open_file,
	.format_name = format_name,
};
