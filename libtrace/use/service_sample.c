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

static double number_in(int fd, const char *file, const char *row)
{
	OWNED_COUNTERS struct counters counters = {};

	if (fd >= 0)
		counters__read(&counters, fd, file, *row ? COUNTERS_NAMED : COUNTERS_BARE);
	return counters__value(&counters, row, 0);
}

static void read_counters(struct service_part *part, bool is_alone)
{
	static const char *const files[STALLS] = { "cpu.pressure", "memory.pressure",
						   "io.pressure" };
	bool is_in_v2 = is_alone && strcmp(part->path, part->path_in_v2) == 0;
	OWNED_FD int fd = is_in_v2 ? cgroup__open(part->path) : -ENOENT;

	for (enum stall stall = 0; stall < STALLS; stall++)
		part->stall_seconds[stall] = number_in(fd, files[stall], "some") / 1e6;
	part->cpu_seconds = number_in(fd, "cpu.stat", "usage_usec") / 1e6;
	if (isnan(part->cpu_seconds) && is_alone && part->has_cpuacct) {
		OWNED_MEM char *path =
			mem__printf("%s%s", cgroup__tree("cpuacct")->directory, part->path);
		OWNED_FD int v1_fd = cgroup__open(path);

		part->cpu_seconds = number_in(v1_fd, "cpuacct.usage", "") / 1e9;
	}
}

static bool has_cpuacct(uint32_t tgid, const char *path)
{
	const struct cgroup_tree *tree = cgroup__tree("cpuacct");
	OWNED_MEM char *own = tree ? cgroup__of_process(tgid, tree->hierarchy.id) : NULL;

	return own && strcmp(own, path) == 0;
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

		part->key = key;
		part->service = pool__string(strings, name);
		part->path = pool__string(strings, path);
		part->path_in_v2 = pool__string(strings, in_v2 ?: "");
		part->has_cpuacct = has_cpuacct(tgid, path);
	}
	part->anonymous_bytes += anonymous_bytes(tgid);
	*(service_part_key *)table__insert(&sample->processes, &tgid, NULL) = key;
}

/* Counts a part in its cgroup and in each one above it, but for the root. */
static void count_part(struct table *counts, const char *path, struct pool *strings)
{
	OWNED_MEM char *above = mem__strdup(path);

	for (char *slash; !is_root(above) && (slash = strrchr(above, '/')); *slash = '\0') {
		const char *key = pool__string(strings, above);

		++*(size_t *)table__insert(counts, &key, NULL);
	}
}

/* On a hybrid host, a runtime can leave its containers in its own cgroup of v2. */
static void read_all_counters(struct service_sample *sample, struct pool *strings)
{
	struct table counts = TABLE_OF(const char *, size_t);

	TABLE_FOR_EACH(&sample->parts, i) {
		const struct service_part *part = table__value(&sample->parts, i);

		count_part(&counts, part->path, strings);
		if (part->path_in_v2 != part->path)
			count_part(&counts, part->path_in_v2, strings);
	}
	TABLE_FOR_EACH(&sample->parts, i) {
		struct service_part *part = table__value(&sample->parts, i);
		const size_t *count = table__find(&counts, &part->path);

		read_counters(part, count && *count == 1);
	}
	table__done(&counts);
}

void service_sample__take(struct service_sample *sample, const struct table *processes,
			  struct pool *strings)
{
	sample->parts = TABLE_OF(service_part_key, struct service_part);
	sample->processes = TABLE_OF(uint32_t, service_part_key);
	TABLE_FOR_EACH(processes, i)
		add_process(sample, *(const uint32_t *)table__key(processes, i), strings);
	read_all_counters(sample, strings);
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
