#include "libtrace/kern/object.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/syscall.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

#define GRACE_PERIOD_GUESS_US 50000

void *object__global(const struct bpf_object *object, const char *name, size_t size)
{
	const struct btf *btf = bpf_object__btf(object);
	struct bpf_map *map;

	bpf_object__for_each_map(map, object) {
		const struct btf_type *section =
			btf__type_by_id(btf, bpf_map__btf_value_type_id(map));

		if (!section || !btf_is_datasec(section))
			continue;
		for (int i = 0; i < btf_vlen(section); i++) {
			const struct btf_var_secinfo *variable = &btf_var_secinfos(section)[i];
			__u32 name_offset = btf__type_by_id(btf, variable->type)->name_off;
			size_t section_size;

			if (variable->size == size &&
			    strcmp(btf__name_by_offset(btf, name_offset), name) == 0)
				return (char *)bpf_map__initial_value(map, &section_size) +
				       variable->offset;
		}
	}
	return NULL;
}

void object__enable_program(const struct bpf_object *object, const char *name, bool enabled)
{
	struct bpf_program *program = bpf_object__find_program_by_name(object, name);

	if (program)
		bpf_program__set_autoload(program, enabled);
}

void object__enable_map(const struct bpf_object *object, const char *name, bool enabled)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object, name);

	if (map)
		bpf_map__set_autocreate(map, enabled);
}

void object__resize_map(const struct bpf_object *object, const char *name, uint32_t entries)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object, name);

	if (map)
		bpf_map__set_max_entries(map, entries);
}

int object__map_fd(const struct bpf_object *object, const char *name)
{
	return bpf_object__find_map_fd_by_name(object, name);
}
