#include "libtrace/target/service.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/cgroup.h"
#include "libtrace/target/cgroup_path.h"
#include "libtrace/target/containers.h"

char *service__of_path(const char *path)
{
	struct cgroup_path parts = cgroup_path__parse(path);
	char *name =
		*parts.container_id ? containers__find_name(parts.container_id, parts.uid) : NULL;

	return name ?: cgroup_path__name(path);
}

char *service__of_process(uint32_t tgid)
{
	const struct cgroup_tree *tree = cgroup__service_tree();
	OWNED_MEM char *path = tree ? cgroup__of_process(tgid, tree->hierarchy.id) : NULL;
	OWNED_MEM char *in_v2 =
		!path || strcmp(path, "/") == 0 ? cgroup__of_process(tgid, 0) : NULL;

	return in_v2 || path ? service__of_path(in_v2 ?: path) : NULL;
}
