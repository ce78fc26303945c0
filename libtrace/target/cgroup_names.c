#include "libtrace/target/cgroup_names.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/sys/cgroup.h"

static void forget(struct table *paths)
{
	TABLE_FOR_EACH(paths, i)
		free(*(char **)table__value(paths, i));
	table__done(paths);
}

void cgroup_names__scan(struct cgroup_names *names)
{
	char *roots[] = { (char *)cgroup__root(), NULL };

	forget(&names->earlier);
	names->earlier = names->latest;
	names->latest = TABLE_OF(uint64_t, char *);
	names->scanned_ns = clock__wall_ns();

	FTS *walk =
		roots[0] ? fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL)
			 : NULL;

	if (!walk)
		return;
	for (const FTSENT *entry; (entry = fts_read(walk));) {
		if (entry->fts_info != FTS_D)
			continue;

		uint64_t id = entry->fts_ino; /* on a 64-bit kernel the two are one number */
		const char *below_root = entry->fts_path + strlen(roots[0]);
		char **path = table__insert(&names->latest, &id, NULL);

		if (!*path)
			*path = mem__strdup(*below_root ? below_root : "/");
	}
	fts_close(walk);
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
