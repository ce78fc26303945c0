#include "libtrace/target/service.h"

#include "libtrace/target/cgroup_path.h"
#include "libtrace/target/containers.h"

char *service__of_path(const char *path)
{
	struct cgroup_path parts = cgroup_path__parse(path);
	char *name =
		*parts.container_id ? containers__find_name(parts.container_id, parts.uid) : NULL;

	return name ?: cgroup_path__name(path);
}
