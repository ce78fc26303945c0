#include "libtrace/probe/points/semaphores.h"

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/guard/remote.h"

static bool has_shadow(const struct probe_point *point)
{
	if (!point->semaphore_offset)
		return false;

	const struct elf_file *elf = point->binary->elf;
	const struct elf_segment *own = elf_file__segment_at_offset(elf, point->semaphore_offset);
	const struct elf_segment *other;
	uint64_t page_size = getpagesize(), page = point->semaphore_offset / page_size;

	for (size_t i = 0; (other = elf_file__segment(elf, i)) && other != own; i++) {
		if (other->type == PT_LOAD && other->flags & PF_W &&
		    other->offset / page_size <= page &&
		    (other->offset + other->file_size - 1) / page_size >= page)
			return true;
	}
	return false;
}

bool semaphores__have_shadows(const struct probe_points *points)
{
	VEC_FOR_EACH(&points->all, point) {
		if (has_shadow(point))
			return true;
	}
	return false;
}

/* Where the first mapping of that kind has the offset; 0 if there is none. */
static uint64_t address_in(const struct procmaps *maps, const struct maps_identity *file,
			   uint64_t offset, bool is_code)
{
	VEC_FOR_EACH(&maps->mappings, map) {
		if (map->device == file->device && map->inode == file->inode &&
		    (is_code ? map->executable : map->writable) && offset >= map->offset &&
		    offset - map->offset < map->end - map->start)
			return map->start + offset - map->offset;
	}
	return 0;
}

static bool is_zero(uint32_t tgid, uint64_t address)
{
	OWNED_MEM struct remote *remote = MEM_NEW(struct remote);
	uint16_t count;

	remote->tid = binary__live_thread(tgid);
	return remote__read(remote, address, &count, sizeof(count)) && !count;
}

static enum semaphore_state state_of(const struct probe_point *point, const struct procmaps *maps,
				     const struct maps_identity *file, uint32_t probed_tgid)
{
	uint64_t code = address_in(maps, file, point->offset, true), address = 0;

	if (!code)
		return SEMAPHORES_UNMAPPED;
	elf_file__offset_to_address(point->binary->elf, point->semaphore_offset, &address);
	address += code - point->address;
	if (address_in(maps, file, point->semaphore_offset, false) != address)
		return SEMAPHORES_SHADOWED;
	return probed_tgid && is_zero(probed_tgid, address) ? SEMAPHORES_MISSED : SEMAPHORES_READY;
}

enum semaphore_state semaphores__state(const struct probe_points *points,
				       const struct binary *binary, uint32_t tgid, bool is_probed)
{
	enum semaphore_state state = SEMAPHORES_READY;
	OWNED_PROCMAPS maps = {};
	struct maps_identity file;

	VEC_FOR_EACH(&points->all, point) {
		if (state || point->binary != binary || !has_shadow(point))
			continue;
		if (!maps.mappings.count) {
			struct guarded_file *source = elf_file__source(binary->elf);

			if (!source || guarded_file__maps_identity(source, &file) ||
			    procmaps__read(&maps, binary__live_thread(tgid), PROCMAPS_ALL))
				return SEMAPHORES_UNMAPPED;
		}
		state = state_of(point, &maps, &file, is_probed ? tgid : 0);
	}
	return state;
}

int semaphores__check(const struct probe_points *points)
{
	VEC_FOR_EACH(&points->binaries, each) {
		const struct binary *binary = *each;
		uint32_t tgid = binary->mapping.tgid;
		enum semaphore_state state =
			tgid ? semaphores__state(points, binary, tgid, false) : SEMAPHORES_READY;

		if (state == SEMAPHORES_UNMAPPED)
			return log_error(
				-EAGAIN,
				"the semaphores of %s cannot be raised before process %u has "
				"loaded it; try again then",
				binary->path, tgid);
		if (state == SEMAPHORES_SHADOWED)
			return log_error(
				-ENOTSUP,
				"process %u maps the semaphores of %s twice, and the kernel "
				"would raise the wrong copy; " SEMAPHORES_REMEDY,
				tgid, binary->path);
	}
	return 0;
}
