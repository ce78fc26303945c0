#include "libtrace/target/cgroup_names.h"

#include <stdlib.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/sys/cgroup.h"

static void forget(struct table *paths)
{
	TABLE_FOR_EACH(paths, i)
		free(*(char **)table__value(paths, i));
	table__done(paths);
}

static void remember(void *paths, uint64_t id, const char *path)
{
	char **kept = table__insert(paths, &id, NULL);

	if (!*kept)
		*kept = mem__strdup(path);
}

void cgroup_names__scan(struct cgroup_names *names)
{
	forget(&names->earlier);
	names->earlier = names->latest;
	names->latest = TABLE_OF(uint64_t, char *);
	names->scanned_ns = clock__wall_ns();
	cgroup__walk(cgroup__tree(""), "/", remember, &names->latest);
}

static const char *look_up(const struct table *paths, uint64_t id)
{
	char **path = paths->count ? table__find(paths, &id) : NULL;

	return path ? *path : NULL;
}

const char *cgroup_names__find(struct cgroup_names *names, uint64_t id, uint64_t since_ns)
{
	const char *path = look_up(&names->latest, id) ?: look_up(&names->earlier, id);

	if (path || names->scanned_ns > since_ns)
		return path;
	cgroup_names__scan(names);
	return look_up(&names->latest, id);
}
