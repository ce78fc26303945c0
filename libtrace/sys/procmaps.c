#include "libtrace/sys/procmaps.h"

#include <inttypes.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/sorted.h"
#include "libtrace/base/text.h"

/* The path points into the line. */
static bool parse_line(char *line, struct procmap *ret_map)
{
	struct procmap map = {};
	unsigned int major, minor;
	char permissions[5];
	int path_start = 0;

	line[strcspn(line, "\n")] = '\0';
	// NOLINTNEXTLINE(cert-err34-c): the kernel prints these, and none can overflow
	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &map.start,
		   &map.end, permissions, &map.offset, &major, &minor, &map.inode,
		   &path_start) != 7 ||
	    !path_start || map.start >= map.end)
		return false;

	map.device = makedev(major, minor);
	map.executable = strchr(permissions, 'x');
	map.writable = strchr(permissions, 'w');
	map.path = line + path_start;
	*ret_map = map;
	return true;
}

int procmaps__parse(struct procmaps *maps, FILE *file, enum procmaps_scope scope)
{
	OWNED_MEM char *line = NULL;
	uint64_t previous_end = 0;
	size_t capacity = 0;
	struct procmap map;

	procmaps__done(maps);
	while (getline(&line, &capacity, file) > 0) {
		/* A mapping that changes between two reads of the file can appear twice. */
		if (!parse_line(line, &map) || map.start < previous_end)
			continue;
		previous_end = map.end;
		if (scope == PROCMAPS_EXECUTABLE && !map.executable)
			continue;
		map.path = mem__strdup(map.path);
		VEC_PUSH(&maps->mappings, map);
	}
	return ferror(file) ? -errno : 0;
}

int procmaps__read(struct procmaps *maps, uint32_t tid, enum procmaps_scope scope)
{
	OWNED_MEM char *path =
		tid ? mem__printf("/proc/%u/maps", tid) : mem__strdup("/proc/self/maps");
	OWNED_FILE FILE *file = fopen(path, "re");

	return file ? procmaps__parse(maps, file, scope) : -errno;
}

void procmaps__done(struct procmaps *maps)
{
	VEC_FOR_EACH(&maps->mappings, map)
		free(map->path);
	VEC_DONE(&maps->mappings);
}

const struct procmap *procmaps__find(const struct procmaps *maps, uint64_t address)
{
	size_t after = VEC_COUNT_UP_TO(&maps->mappings, address);
	const struct procmap *map = after ? &maps->mappings.items[after - 1] : NULL;

	return map && address < map->end ? map : NULL;
}

bool procmaps__is_shared_memory(const char *path)
{
	static const char *const prefixes[] = { "/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (text__starts_with(path, prefixes[i]))
			return true;
	}
	return false;
}
