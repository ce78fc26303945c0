#include "libtrace/use/service_sample.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/cgroup.h"
#include "libtrace/sys/counters.h"
#include "libtrace/target/service.h"

/* The columns of /proc/PID/statm. */
enum {
	RESIDENT_PAGES = 1,
	SHARED_PAGES,
};

/* A sum of resident sizes would count a pool's shared memory and files once for each worker. */
static double anonymous_bytes(uint32_t tgid)
{
	OWNED_MEM char *path = mem__printf("/proc/%u/statm", tgid);
	OWNED_COUNTERS struct counters pages = {};

	counters__read(&pages, AT_FDCWD, path, COUNTERS_BARE);
	return getpagesize() * fmax(counters__value(&pages, "", RESIDENT_PAGES) -
					    counters__value(&pages, "", SHARED_PAGES),
				    0);
}

static bool is_root(const char *path)
{
	return !path || strcmp(path, "/") == 0;
}

static void read_stalls(struct service_part *part, const char *path_in_v2)
{
	static const char *const files[STALLS] = { "cpu.pressure", "memory.pressure",
						   "io.pressure" };
	OWNED_FD int fd = is_root(path_in_v2) ? -ENOENT : cgroup__open(path_in_v2);

	for (enum stall stall = 0; stall < STALLS; stall++) {
		OWNED_COUNTERS struct counters pressure = {};

		if (fd >= 0)
			counters__read(&pressure, fd, files[stall], COUNTERS_NAMED);
		part->stall_seconds[stall] = counters__value(&pressure, "some", 0) / 1e6;
	}
}

static void add_process(struct service_sample *sample, uint32_t tgid, struct pool *strings)
{
	const struct cgroup_tree *tree = cgroup__service_tree();
	OWNED_MEM char *in_v1 = tree ? cgroup__of_process(tgid, tree->hierarchy.id) : NULL;
	OWNED_MEM char *in_v2 = cgroup__of_process(tgid, 0);
	const char *path = is_root(in_v1) && in_v2 ? in_v2 : in_v1;

	if (!path)
		return;

	OWNED_MEM char *both = mem__printf("%s\n%s", path, in_v2 ?: "");
	service_part_key key = pool__string(strings, both);
	bool is_new;
	struct service_part *part = table__insert(&sample->parts, &key, &is_new);

	if (is_new) {
		OWNED_MEM char *name = service__of_path(path);

		part->service = pool__string(strings, name);
		part->path = pool__string(strings, path);
		/* Where v1 tells services apart, a v2 cgroup of another name may hold several. */
		read_stalls(part, in_v2 && strcmp(path, in_v2) == 0 ? in_v2 : NULL);
	}
	part->anonymous_bytes += anonymous_bytes(tgid);
	*(service_part_key *)table__insert(&sample->processes, &tgid, NULL) = key;
}

void service_sample__take(struct service_sample *sample, const struct table *processes,
			  struct pool *strings)
{
	sample->parts = TABLE_OF(service_part_key, struct service_part);
	sample->processes = TABLE_OF(uint32_t, service_part_key);
	TABLE_FOR_EACH(processes, i)
		add_process(sample, *(const uint32_t *)table__key(processes, i), strings);
}

void service_sample__done(struct service_sample *sample)
{
	table__done(&sample->parts);
	table__done(&sample->processes);
}

const struct service_part *service_sample__find(const struct service_sample *sample, uint32_t tgid)
{
	const service_part_key *key =
		sample->processes.count ? table__find(&sample->processes, &tgid) : NULL;

	return key ? table__find(&sample->parts, key) : NULL;
}
