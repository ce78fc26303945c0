#include "libtrace/elf/elf_file.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"
#include "libtrace/elf/elf_notes.h"
#include "libtrace/sys/memory_budget.h"

#define MAX_SEGMENTS 1024
#define MAX_SECTIONS 65536
#define MAX_SECTION_NAME_BYTES (4 << 20)
#define MAX_NOTE_BYTES (64 << 10)
#define SMALL_BYTES (1 << 20)
#define MAX_NOTE_AREAS 32
#define USUAL_STRING_BYTES 256
#define MAX_STRING_BYTES (16 << 10)

/* Apart from the file, since reading a const file may have to reopen it. */
struct descriptor {
	struct guarded_file *file;
	elf_reopener *reopen;
	void *context;
};

struct elf_file {
	struct descriptor *descriptor;
	char *image; /* in place of a descriptor */
	uint64_t size, mtime_ns;
	Elf64_Ehdr header;
	VEC(struct elf_segment) segments;
	VEC(struct elf_section) sections;
	char *section_names;
	char *build_id;
};

struct guarded_file *elf_file__source(const struct elf_file *elf)
{
	struct descriptor *descriptor = elf->descriptor;

	if (descriptor && !descriptor->file)
		descriptor->file = descriptor->reopen(descriptor->context);
	return descriptor ? descriptor->file : NULL;
}

void elf_file__park(struct elf_file *elf, elf_reopener *reopen, void *context)
{
	if (!elf->descriptor)
		return;
	guarded_file__free(TAKE_PTR(elf->descriptor->file));
	elf->descriptor->reopen = reopen;
	elf->descriptor->context = context;
}

static bool is_within(const struct elf_file *elf, uint64_t offset, uint64_t size)
{
	return offset <= elf->size && size <= elf->size - offset;
}

int elf_file__read(const struct elf_file *elf, uint64_t offset, void *buffer, size_t size)
{
	if (!is_within(elf, offset, size))
		return -ERANGE;
	if (elf->image) {
		memcpy(buffer, elf->image + offset, size);
		return 0;
	}

	struct guarded_file *file = elf_file__source(elf);
	ssize_t got = file ? guarded_file__read_cached(file, offset, buffer, size) : -ENOENT;

	return got < 0 ? (int)got : (size_t)got < size ? -ERANGE : 0;
}

static void *fail(int err)
{
	errno = -err;
	return NULL;
}

void *elf_file__load(const struct elf_file *elf, uint64_t offset, uint64_t size, size_t max_size)
{
	if (!is_within(elf, offset, size))
		return fail(-ERANGE);
	if (size > max_size)
		return fail(-EFBIG);
	if (size > SMALL_BYTES && !memory_budget__allows(size)) {
		memory_budget__note_lost_names();
		return fail(-ENOMEM);
	}

	OWNED_MEM char *bytes = mem__alloc(size + 1, 1);
	int err = elf_file__read(elf, offset, bytes, size);
	return err ? fail(err) : TAKE_PTR(bytes);
}

void *elf_file__load_section(const struct elf_file *elf, const struct elf_section *section,
			     size_t max_size)
{
	if (!section || section->type == SHT_NOBITS || (section->flags & SHF_COMPRESSED))
		return fail(-ENODATA);
	return elf_file__load(elf, section->offset, section->size, max_size);
}

char *elf_file__load_string(const struct elf_file *elf, uint64_t offset, uint64_t max_size)
{
	static const size_t attempts[] = { USUAL_STRING_BYTES, MAX_STRING_BYTES };

	if (offset >= elf->size)
		return NULL;
	max_size = MIN(max_size, elf->size - offset);
	for (size_t i = 0; i < ARRAY_SIZE(attempts); i++) {
		size_t size = MIN(attempts[i], max_size);
		OWNED_MEM char *text = elf_file__load(elf, offset, size, size);

		if (!text || !text[0])
			return NULL;
		if (strlen(text) < size)
			return TAKE_PTR(text);
	}
	return NULL;
}

/* The headers of both classes have the same members, so a 32-bit one is widened by name. */
static bool read_header(struct elf_file *elf)
{
	Elf64_Ehdr *wide = &elf->header;
	Elf32_Ehdr narrow;

	if (elf_file__read(elf, 0, wide, sizeof(*wide)) ||
	    memcmp(wide->e_ident, ELFMAG, SELFMAG) != 0 || wide->e_ident[EI_DATA] != ELFDATA2LSB ||
	    wide->e_ident[EI_VERSION] != EV_CURRENT)
		return false;
	if (wide->e_ident[EI_CLASS] != ELFCLASS32)
		return elf_file__is_64_bit(elf);

	memcpy(&narrow, wide, sizeof(narrow));
	wide->e_entry = narrow.e_entry;
	wide->e_phoff = narrow.e_phoff;
	wide->e_shoff = narrow.e_shoff;
	wide->e_phnum = narrow.e_phnum;
	wide->e_shnum = narrow.e_shnum;
	wide->e_shstrndx = narrow.e_shstrndx;
	return true;
}

#define SEGMENT_OF(header)                                                                         \
	((struct elf_segment){ (header).p_type, (header).p_flags, (header).p_offset,               \
			       (header).p_vaddr, (header).p_filesz, (header).p_memsz,              \
			       (header).p_align })
#define SECTION_OF(header)                                                                         \
	((struct elf_section){ "", (header).sh_type, (header).sh_link, (header).sh_flags,          \
			       (header).sh_offset, (header).sh_addr, (header).sh_size,             \
			       (header).sh_entsize, (header).sh_addralign })

static void copy_segments(struct elf_file *elf)
{
	bool is_wide = elf_file__is_64_bit(elf);
	size_t count = elf->header.e_phnum;
	size_t size = count * (is_wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr));
	OWNED_MEM void *table = elf->header.e_phoff && count <= MAX_SEGMENTS
					? elf_file__load(elf, elf->header.e_phoff, size, size)
					: NULL;

	for (size_t i = 0; table && i < count; i++)
		VEC_PUSH(&elf->segments, is_wide ? SEGMENT_OF(((Elf64_Phdr *)table)[i])
						 : SEGMENT_OF(((Elf32_Phdr *)table)[i]));
}

static void *load_section_table(const struct elf_file *elf, size_t count)
{
	size_t size = count * (elf_file__is_64_bit(elf) ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr));

	return elf->header.e_shoff ? elf_file__load(elf, elf->header.e_shoff, size, size) : NULL;
}

static struct elf_section section_in(const struct elf_file *elf, const void *table, size_t index)
{
	return elf_file__is_64_bit(elf) ? SECTION_OF(((const Elf64_Shdr *)table)[index])
					: SECTION_OF(((const Elf32_Shdr *)table)[index]);
}

static uint32_t name_offset_in(const struct elf_file *elf, const void *table, size_t index)
{
	return elf_file__is_64_bit(elf) ? ((const Elf64_Shdr *)table)[index].sh_name
					: ((const Elf32_Shdr *)table)[index].sh_name;
}

/* False if there are too many. Numbers too large for the file's header are in the first's. */
static bool copy_sections(struct elf_file *elf)
{
	OWNED_MEM void *head = load_section_table(elf, 1);

	if (!head)
		return true;

	struct elf_section first = section_in(elf, head, 0), names = {};
	uint64_t count = elf->header.e_shnum ?: first.size;
	size_t names_index =
		elf->header.e_shstrndx == SHN_XINDEX ? first.link : elf->header.e_shstrndx;
	OWNED_MEM void *table = count <= MAX_SECTIONS ? load_section_table(elf, count) : NULL;

	if (table && names_index < count) {
		names = section_in(elf, table, names_index);
		elf->section_names =
			elf_file__load(elf, names.offset, names.size, MAX_SECTION_NAME_BYTES);
	}
	for (size_t i = 0; table && i < count; i++) {
		struct elf_section section = section_in(elf, table, i);

		if (elf->section_names && name_offset_in(elf, table, i) < names.size)
			section.name = elf->section_names + name_offset_in(elf, table, i);
		VEC_PUSH(&elf->sections, section);
	}
	return count <= MAX_SECTIONS;
}

static char *build_id_in(const struct elf_file *elf, uint64_t offset, uint64_t size,
			 uint64_t alignment)
{
	OWNED_MEM uint8_t *bytes = elf_file__load(elf, offset, size, MAX_NOTE_BYTES);

	return bytes ? elf_notes__build_id((struct elf_notes){ bytes, size, alignment }) : NULL;
}

/* Sections first: a debug file keeps the program headers of a layout that it no longer has. */
static char *find_build_id(const struct elf_file *elf)
{
	char *id = NULL;
	int areas = 0;

	VEC_FOR_EACH(&elf->sections, section) {
		if (!id && section->type == SHT_NOTE && areas++ < MAX_NOTE_AREAS)
			id = build_id_in(elf, section->offset, section->size, section->alignment);
	}
	VEC_FOR_EACH(&elf->segments, segment) {
		if (!id && segment->type == PT_NOTE && areas++ < MAX_NOTE_AREAS)
			id = build_id_in(elf, segment->offset, segment->file_size,
					 segment->alignment);
	}
	return id;
}

static bool copy_headers(struct elf_file *elf)
{
	if (!read_header(elf) || !copy_sections(elf))
		return false;
	copy_segments(elf);
	elf->build_id = find_build_id(elf);
	return true;
}

struct elf_file *elf_file__new(struct guarded_file *file)
{
	OWNED(elf_file) *elf = MEM_NEW(struct elf_file);
	struct file_version version;

	elf->descriptor = MEM_NEW(struct descriptor);
	elf->descriptor->file = file;

	int err = guarded_file__version(file, &version);

	if (err)
		return fail(err);
	elf->size = version.size;
	elf->mtime_ns = version.mtime_ns;

	bool is_elf = copy_headers(elf);

	if (guarded_file__hangs(file))
		return fail(-ETIMEDOUT);
	return is_elf ? TAKE_PTR(elf) : fail(-ENOEXEC);
}

struct elf_file *elf_file__from_memory(const void *image, size_t size)
{
	if (size < sizeof(Elf64_Ehdr))
		return fail(-ENOEXEC);

	OWNED(elf_file) *elf = MEM_NEW(struct elf_file);
	elf->image = mem__copy(image, size);
	elf->size = size;
	return copy_headers(elf) ? TAKE_PTR(elf) : fail(-ENOEXEC);
}

void elf_file__free(struct elf_file *elf)
{
	if (!elf)
		return;
	if (elf->descriptor)
		guarded_file__free(elf->descriptor->file);
	free(elf->descriptor);
	free(elf->image);
	VEC_DONE(&elf->segments);
	VEC_DONE(&elf->sections);
	free(elf->section_names);
	free(elf->build_id);
	free(elf);
}

uint16_t elf_file__machine(const struct elf_file *elf)
{
	return elf->header.e_machine;
}

bool elf_file__is_64_bit(const struct elf_file *elf)
{
	return elf->header.e_ident[EI_CLASS] == ELFCLASS64;
}

uint64_t elf_file__entry(const struct elf_file *elf)
{
	return elf->header.e_entry;
}

uint64_t elf_file__size(const struct elf_file *elf)
{
	return elf->size;
}

const char *elf_file__build_id(const struct elf_file *elf)
{
	return elf->build_id;
}

bool elf_file__changed(const struct elf_file *elf)
{
	struct file_version version;

	if (elf->image)
		return false;

	struct guarded_file *file = elf_file__source(elf);
	if (!file || guarded_file__version(file, &version) || version.size != elf->size)
		return true;
	if (version.mtime_ns == elf->mtime_ns)
		return false;

	OWNED_MEM char *build_id = find_build_id(elf);
	return !build_id || !elf->build_id || strcmp(build_id, elf->build_id) != 0;
}

const struct elf_segment *elf_file__segment(const struct elf_file *elf, size_t index)
{
	return index < elf->segments.count ? &elf->segments.items[index] : NULL;
}

const struct elf_segment *elf_file__segment_of_type(const struct elf_file *elf, uint32_t type)
{
	VEC_FOR_EACH(&elf->segments, segment) {
		if (segment->type == type)
			return segment;
	}
	return NULL;
}

const struct elf_section *elf_file__section(const struct elf_file *elf, size_t index)
{
	return index < elf->sections.count ? &elf->sections.items[index] : NULL;
}

const struct elf_section *elf_file__section_named(const struct elf_file *elf, const char *name)
{
	VEC_FOR_EACH(&elf->sections, section) {
		if (strcmp(section->name, name) == 0)
			return section;
	}
	return NULL;
}

bool elf_file__has_dwarf(const struct elf_file *elf)
{
	return elf && (elf_file__section_named(elf, ".debug_info") ||
		       elf_file__section_named(elf, ".zdebug_info"));
}

const struct elf_section *elf_file__section_of_type(const struct elf_file *elf, uint32_t type)
{
	VEC_FOR_EACH(&elf->sections, section) {
		if (section->type == type)
			return section;
	}
	return NULL;
}

const struct elf_segment *elf_file__segment_at_offset(const struct elf_file *elf, uint64_t offset)
{
	VEC_FOR_EACH(&elf->segments, segment) {
		if (segment->type == PT_LOAD && offset >= segment->offset &&
		    offset - segment->offset < segment->file_size)
			return segment;
	}
	return NULL;
}

const struct elf_segment *elf_file__segment_at_address(const struct elf_file *elf, uint64_t address)
{
	VEC_FOR_EACH(&elf->segments, segment) {
		if (segment->type == PT_LOAD && address >= segment->address &&
		    address - segment->address < segment->file_size)
			return segment;
	}
	return NULL;
}

bool elf_file__offset_to_address(const struct elf_file *elf, uint64_t offset, uint64_t *ret_address)
{
	const struct elf_segment *segment = elf_file__segment_at_offset(elf, offset);

	if (segment)
		*ret_address = offset - segment->offset + segment->address;
	return segment;
}

bool elf_file__address_to_offset(const struct elf_file *elf, uint64_t address, uint64_t *ret_offset)
{
	const struct elf_segment *segment = elf_file__segment_at_address(elf, address);

	if (segment)
		*ret_offset = address - segment->address + segment->offset;
	return segment;
}

bool elf_file__code_offset(const struct elf_file *elf, uint64_t address, uint64_t *ret_offset)
{
	const struct elf_segment *segment = elf_file__segment_at_address(elf, address);

	return segment && segment->flags & PF_X &&
	       elf_file__address_to_offset(elf, address, ret_offset);
}

bool elf_file__read_at(const struct elf_file *elf, uint64_t address, void *buffer, size_t size)
{
	uint64_t offset;

	return elf_file__address_to_offset(elf, address, &offset) &&
	       !elf_file__read(elf, offset, buffer, size);
}

int elf_file__mappable_fd(const struct elf_file *elf)
{
	struct guarded_file *file = elf ? elf_file__source(elf) : NULL;

	return file ? guarded_file__mappable_fd(file) : -1;
}
