#include "libtrace/elf/elf_file.h"

#include <gelf.h>
#include <string.h>
#include <sys/stat.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"
#include "libtrace/elf/elf_notes.h"

#define MAX_SEGMENTS 1024
#define MAX_SECTIONS 65536
#define MAX_SECTION_NAME_BYTES (4 << 20)
#define MAX_NOTE_BYTES (64 << 10)
#define MAX_NOTE_AREAS 32
#define USUAL_STRING_BYTES 256
#define MAX_STRING_BYTES (16 << 10)

/* Apart from the file, since reading a const file may have to reopen it. */
struct descriptor {
	int fd;
	elf_reopener *reopen;
	void *context;
};

struct elf_file {
	struct descriptor *descriptor;
	char *image; /* in place of a descriptor */
	uint64_t size, mtime_ns;
	GElf_Ehdr header;
	VEC(struct elf_segment) segments;
	VEC(struct elf_section) sections;
	char *section_names;
	char *build_id;
};

int elf_file__fd(const struct elf_file *elf)
{
	struct descriptor *descriptor = elf->descriptor;

	if (!descriptor)
		return -EBADF;
	if (descriptor->fd < 0)
		descriptor->fd = descriptor->reopen(descriptor->context);
	return descriptor->fd;
}

void elf_file__park(struct elf_file *elf, elf_reopener *reopen, void *context)
{
	if (!elf->descriptor)
		return;
	owned__close(&elf->descriptor->fd);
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

	int fd = elf_file__fd(elf);
	if (fd < 0)
		return fd;
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done)));
		if (got <= 0)
			return got ? -errno : -ERANGE;
		done += got;
	}
	return 0;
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

/*
 * libelf allocates for every section as it opens a file, and a sparse file can claim billions in
 * the first section's header. So look there first.
 */
static bool has_sane_identity(const struct elf_file *elf)
{
	union {
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} header;
	uint64_t count = 0;

	if (elf_file__read(elf, 0, &header, sizeof(header)) ||
	    memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.wide.e_ident[EI_DATA] != ELFDATA2LSB)
		return false;

	if (header.wide.e_ident[EI_CLASS] == ELFCLASS64) {
		if (!header.wide.e_shnum && header.wide.e_shoff)
			elf_file__read(elf, header.wide.e_shoff + offsetof(Elf64_Shdr, sh_size),
				       &count, sizeof(Elf64_Xword));
	} else if (!header.narrow.e_shnum && header.narrow.e_shoff) {
		elf_file__read(elf, header.narrow.e_shoff + offsetof(Elf32_Shdr, sh_size), &count,
			       sizeof(Elf32_Word));
	}
	return count <= MAX_SECTIONS;
}

static void copy_segments(struct elf_file *elf, Elf *handle)
{
	GElf_Phdr header;

	if (elf->header.e_phnum > MAX_SEGMENTS)
		return;
	for (int i = 0; i < elf->header.e_phnum && gelf_getphdr(handle, i, &header); i++) {
		struct elf_segment segment = {
			.type = header.p_type,
			.flags = header.p_flags,
			.offset = header.p_offset,
			.address = header.p_vaddr,
			.file_size = header.p_filesz,
			.memory_size = header.p_memsz,
			.alignment = header.p_align,
		};
		VEC_PUSH(&elf->segments, segment);
	}
}

static void copy_sections(struct elf_file *elf, Elf *handle)
{
	size_t names_index, names_size = 0;
	GElf_Shdr header;

	if (elf_getshdrstrndx(handle, &names_index) == 0 &&
	    gelf_getshdr(elf_getscn(handle, names_index), &header)) {
		elf->section_names = elf_file__load(elf, header.sh_offset, header.sh_size,
						    MAX_SECTION_NAME_BYTES);
		names_size = elf->section_names ? header.sh_size : 0;
	}

	for (size_t i = 0; i < MAX_SECTIONS && gelf_getshdr(elf_getscn(handle, i), &header); i++) {
		bool has_name = header.sh_name < names_size;
		struct elf_section section = {
			.name = has_name ? elf->section_names + header.sh_name : "",
			.type = header.sh_type,
			.link = header.sh_link,
			.flags = header.sh_flags,
			.offset = header.sh_offset,
			.address = header.sh_addr,
			.size = header.sh_size,
			.entry_size = header.sh_entsize,
			.alignment = header.sh_addralign,
		};
		VEC_PUSH(&elf->sections, section);
	}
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
	if (!has_sane_identity(elf))
		return false;

	elf_version(EV_CURRENT);
	Elf *handle = elf->image ? elf_memory(elf->image, elf->size)
				 : elf_begin(elf->descriptor->fd, ELF_C_READ, NULL);
	bool valid = gelf_getehdr(handle, &elf->header);
	if (valid) {
		copy_segments(elf, handle);
		copy_sections(elf, handle);
		elf->build_id = find_build_id(elf);
	}
	elf_end(handle);
	return valid;
}

struct elf_file *elf_file__open(int fd)
{
	OWNED(elf_file) *elf = MEM_NEW(struct elf_file);
	struct stat status;

	elf->descriptor = MEM_NEW(struct descriptor);
	elf->descriptor->fd = fd;
	if (fstat(fd, &status))
		return NULL;
	elf->size = status.st_size;
	elf->mtime_ns = clock__to_ns(status.st_mtim);
	return S_ISREG(status.st_mode) && copy_headers(elf) ? TAKE_PTR(elf) : fail(-ENOEXEC);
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
		owned__close(&elf->descriptor->fd);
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
	struct stat status;

	if (elf->image)
		return false;

	int fd = elf_file__fd(elf);
	if (fd < 0 || fstat(fd, &status) || (uint64_t)status.st_size != elf->size)
		return true;
	if (clock__to_ns(status.st_mtim) == elf->mtime_ns)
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
