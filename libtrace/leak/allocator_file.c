/* Which file's malloc a process calls: its program's, a library's that replaces libc's, or that. */
#include <limits.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/guard/remote.h"
#include "libtrace/leak/allocator.h"
#include "libtrace/leak/allocator_symbols.h"

#define MAX_SECTION_BYTES (16 << 20)
#define MAX_KNOWN_FILES 4096

struct known_file {
	bool has_malloc, is_static;
	/* From where its code's mapping would have offset 0. The slot is 0 if there is none. */
	uint64_t malloc_distance, slot_distance;
};

void allocators__init(struct allocators *allocators, const char *prefix, char **command)
{
	*allocators = (struct allocators){ prefix, command,
					   TABLE_OF(struct maps_identity, struct known_file) };
}

void allocators__done(struct allocators *allocators)
{
	table__done(&allocators->known_files);
}

static bool is_usual_replacement(const char *name)
{
	return text__starts_with(name, "libjemalloc") || text__starts_with(name, "libtcmalloc") ||
	       text__starts_with(name, "libmimalloc");
}

/* The word in which the loader tells the file where that function, or its replacement, is. */
static uint64_t find_slot(const struct elf_file *elf, const char *section_name, uint64_t function)
{
	const struct elf_section *section = elf_file__section_named(elf, section_name);
	OWNED_MEM Elf64_Rela *relocations = elf_file__load_section(elf, section, MAX_SECTION_BYTES);
	struct elf_symbols symbols;
	struct elf_symbol symbol;

	if (!relocations || !elf_symbols__open(&symbols, elf, SHT_DYNSYM))
		return 0;
	for (size_t i = 0; i < section->size / sizeof(*relocations); i++) {
		size_t index = ELF64_R_SYM(relocations[i].r_info);

		if (index && elf_symbols__get(&symbols, index, &symbol) &&
		    symbol.address == function)
			return relocations[i].r_offset;
	}
	return 0;
}

static struct known_file study(const struct allocators *allocators, const struct elf_file *elf)
{
	OWNED_ALLOCATOR_SYMBOLS symbols = {};

	allocator_symbols__read(&symbols, elf, allocators->prefix);

	uint64_t malloc_address = symbols.malloc_address;
	const struct elf_segment *code = elf_file__segment_at_address(elf, malloc_address);
	struct known_file file = { malloc_address && code,
				   .is_static = !elf_file__segment_of_type(elf, PT_INTERP) };

	if (!file.has_malloc)
		return file;

	uint64_t slot = find_slot(elf, ".rela.dyn", malloc_address)
				?: find_slot(elf, ".rela.plt", malloc_address);

	file.malloc_distance = malloc_address - (code->address - code->offset);
	file.slot_distance = slot ? slot - (code->address - code->offset) : 0;
	return file;
}

/* The mapping may be NULL. */
static struct known_file know(struct allocators *allocators, struct target_files *files,
			      uint32_t tgid, const struct procmap *map)
{
	if (!map || !map->inode)
		return (struct known_file){};

	struct maps_identity identity = { map->device, map->inode };
	const struct known_file *known = table__find(&allocators->known_files, &identity);

	if (known)
		return *known;

	OWNED(binary) *binary = binary__find(files, map->path, tgid);

	if (!binary)
		return (struct known_file){};

	struct known_file file = study(allocators, binary->elf);

	if (!binary->owns_elf)
		target_files__close(files, binary->elf);
	if (allocators->known_files.count == MAX_KNOWN_FILES)
		table__done(&allocators->known_files);
	return *(struct known_file *)table__insert(&allocators->known_files, &identity, NULL) =
		       file;
}

/* Where libc's own calls go. NULL while that is not settled, or if it is to a stub. */
static const struct procmap *find_bound_malloc(struct allocators *allocators,
					       struct target_files *files, uint32_t tgid,
					       struct remote *remote, const struct procmaps *maps)
{
	const struct procmap *libc = binary__find_mapping(maps, "c", NULL);
	uint64_t slot = know(allocators, files, tgid, libc).slot_distance, address;

	if (!libc || !slot ||
	    !remote__read(remote, libc->start - libc->offset + slot, &address, sizeof(address)))
		return NULL;

	const struct procmap *map = procmaps__find(maps, address);
	struct known_file file = know(allocators, files, tgid, map);

	return map && file.has_malloc && address == map->start - map->offset + file.malloc_distance
		       ? map
		       : NULL;
}

static char *name_in_process(struct allocators *allocators, struct target_files *files,
			     uint32_t tgid)
{
	OWNED_MEM struct remote *remote = MEM_NEW(struct remote);
	OWNED_PROCMAPS maps = {};
	char link[32], path[PATH_MAX] = "";

	remote->tid = binary__live_thread(tgid);
	snprintf(link, sizeof(link), "/proc/%u/exe", remote->tid);
	if (readlink(link, path, sizeof(path) - 1) < 0 || !remote__read_maps(remote, &maps))
		return mem__strdup("c");

	struct known_file program =
		know(allocators, files, tgid, binary__find_mapping(&maps, path, NULL));

	/* A loader that was run as a program looks static too. */
	if (program.has_malloc || (program.is_static && !binary__find_mapping(&maps, "c", NULL)))
		return mem__strdup(path);

	const struct procmap *bound = find_bound_malloc(allocators, files, tgid, remote, &maps);

	VEC_FOR_EACH(&maps.mappings, map) {
		if (bound ? map == bound : is_usual_replacement(basename(map->path)))
			return mem__strdup(map->path);
	}
	return mem__strdup("c");
}

/* Among the names that a section lists: a usual replacement, or musl. NULL if none can be opened.
 */
static char *find_listed(struct target_files *files, const struct elf_file *elf,
			 const char *section_name)
{
	const struct elf_section *section = elf_file__section_named(elf, section_name);
	OWNED_MEM char *names = elf_file__load_section(elf, section, MAX_SECTION_BYTES);

	for (char *name = names; name && name < names + section->size; name += strlen(name) + 1) {
		if (!is_usual_replacement(name) && !strstr(name, "/ld-musl-"))
			continue;

		OWNED(binary) *library = binary__find(files, name, 0);

		if (library)
			return mem__strdup(library->path);
	}
	return NULL;
}

/* A wrong guess, as for a script, is put right once the program runs. */
static char *guess_for_command(const struct allocators *allocators, struct target_files *files)
{
	OWNED(binary) *program =
		allocators->command ? binary__find(files, allocators->command[0], 0) : NULL;

	if (!program)
		return mem__strdup("c");

	struct known_file file = study(allocators, program->elf);

	if (file.has_malloc || file.is_static)
		return mem__strdup(program->path);
	return find_listed(files, program->elf, ".dynstr")
		       ?: find_listed(files, program->elf, ".interp") ?: mem__strdup("c");
}

char *allocators__name_file(void *context, struct target_files *files, uint32_t tgid)
{
	return tgid ? name_in_process(context, files, tgid) : guess_for_command(context, files);
}
