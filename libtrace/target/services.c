#include "libtrace/target/services.h"

#include <inttypes.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/cgroup.h"
#include "libtrace/target/service.h"

struct services {
	const struct labels *fixed;
	struct table labels; /* by key */
	struct pool strings;
};

static struct labels *remember(struct services *services, uint64_t key, const char *name)
{
	struct labels *labels = table__insert(&services->labels, &key, NULL);

	labels__add(labels, &services->strings, "service", name);
	LABELS_FOR_EACH(services->fixed, label)
	labels__append(labels, &services->strings, *label);
	return labels;
}

static void visit(void *context, uint64_t key, const char *path)
{
	struct services *services = context;
	OWNED_MEM char *name = table__find(&services->labels, &key) ? NULL : service__of_path(path);

	if (name)
		remember(services, key, name);
}

static void scan(struct services *services)
{
	visit(services, CGROUP_ROOT_ID, "/");
	cgroup__walk(cgroup__tree(""), "/", visit, services);
	cgroup__walk(cgroup__service_tree(), "/", visit, services);
	cgroup__walk(cgroup__tree("blkio"), "/", visit, services);
}

int services__new(struct loop *loop, const struct labels *fixed, struct services **ret_services)
{
	struct services *services = *ret_services = MEM_NEW(struct services);

	services->fixed = fixed;
	services->labels = TABLE_OF(uint64_t, struct labels);
	scan(services);
	return 0;
}

void services__free(struct services *services)
{
	if (!services)
		return;
	table__done(&services->labels);
	pool__done(&services->strings);
	free(services);
}

struct labels services__labels(struct services *services, uint64_t key)
{
	if (!table__find(&services->labels, &key))
		scan(services);

	const struct labels *labels = table__find(&services->labels, &key);

	return *(labels ?: remember(services, key, "[unknown]"));
}
