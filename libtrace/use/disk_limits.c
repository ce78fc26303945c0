#include "libtrace/use/disk_limits.h"

#include <math.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"

/* The kernel lets I/O through in batches, so a slice at the limit can fall a little short. */
#define REACHED_SHARE 0.9

/* A line is "8:0 KEY=N KEY=N", "8:0 KEY N", or with no key "8:0 N". */
struct field {
	const char *file, *key;
};

/* For v2, then v1. v1's limits hold only a cgroup's own processes, as do these counters. */
static const struct {
	struct field limit, counter;
} fields[2][DISK_RATES] = {
	{ { { "io.max", "rbps" }, { "io.stat", "rbytes" } },
	  { { "io.max", "wbps" }, { "io.stat", "wbytes" } },
	  { { "io.max", "riops" }, { "io.stat", "rios" } },
	  { { "io.max", "wiops" }, { "io.stat", "wios" } } },
	{ { { "blkio.throttle.read_bps_device", NULL },
	    { "blkio.throttle.io_service_bytes", "Read" } },
	  { { "blkio.throttle.write_bps_device", NULL },
	    { "blkio.throttle.io_service_bytes", "Write" } },
	  { { "blkio.throttle.read_iops_device", NULL }, { "blkio.throttle.io_serviced", "Read" } },
	  { { "blkio.throttle.write_iops_device", NULL },
	    { "blkio.throttle.io_serviced", "Write" } } },
};

static FILE *open_in(const struct cgroup_relative *owner, const char *name)
{
	OWNED_MEM char *path = mem__printf("%s/%s", owner->path, name);

	return fopen(path, "re");
}

/* Leaves `rest` after the device. */
static bool parse_device(char *line, struct disk_limit *ret_device, char **rest)
{
	const char *major = strtok_r(line, ":", rest), *minor = strtok_r(NULL, " \n", rest);
	uint64_t numbers[2];

	if (!major || !minor || parse__u64(major, &numbers[0]) || parse__u64(minor, &numbers[1]))
		return false;
	ret_device->major = (unsigned int)numbers[0];
	ret_device->minor = (unsigned int)numbers[1];
	return true;
}

static bool is_same(const struct disk_limit *a, const struct disk_limit *b)
{
	return a->owner == b->owner && a->major == b->major && a->minor == b->minor;
}

/* NaN if the file cannot be read. */
static double read_field(const struct disk_limit *limit, struct field field, double if_absent)
{
	OWNED_FILE FILE *file = open_in(limit->owner, field.file);
	OWNED_MEM char *line = NULL;
	size_t capacity = 0;

	while (file && getline(&line, &capacity, file) > 0) {
		struct disk_limit device = { .owner = limit->owner };
		bool is_next = !field.key;
		uint64_t number;
		char *rest;

		if (!parse_device(line, &device, &rest) || !is_same(&device, limit))
			continue;
		for (const char *word; (word = strtok_r(NULL, " =\n", &rest));) {
			if (is_next)
				return parse__u64(word, &number) ? if_absent : (double)number;
			is_next = strcmp(word, field.key) == 0;
		}
	}
	return file ? if_absent : NAN;
}

static void add_devices(struct disk_limits *limits, const struct cgroup_relative *owner,
			const char *name)
{
	OWNED_FILE FILE *file = open_in(owner, name);
	OWNED_MEM char *line = NULL;
	size_t capacity = 0;

	while (file && getline(&line, &capacity, file) > 0) {
		struct disk_limit found = { .owner = owner };
		char *rest;
		bool is_new = parse_device(line, &found, &rest);

		for (size_t i = limits->all.count; i-- && limits->all.items[i].owner == owner;)
			is_new &= !is_same(&limits->all.items[i], &found);
		if (is_new)
			VEC_PUSH(&limits->all, found);
	}
}

static void add_slice(struct rate_limit *rate, double counter, double seconds)
{
	double asked = counter >= rate->counter ? counter - rate->counter : NAN;
	double room = rate->per_second * seconds;

	rate->used += asked;
	if (rate->backlog + asked >= REACHED_SHARE * room)
		rate->seconds_at_limit += seconds;
	rate->backlog = fmax(rate->backlog + asked - room, 0);
}

void disk_limits__look(struct disk_limits *limits, const struct cgroup_lineage *lineage,
		       uint64_t now_ns)
{
	bool is_first = !limits->first_ns;

	if (is_first) {
		limits->first_ns = now_ns;
		VEC_FOR_EACH(&lineage->relatives, relative) {
			for (size_t i = 0; i < (lineage->is_v1 ? DISK_RATES : 1); i++)
				add_devices(limits, relative, fields[lineage->is_v1][i].limit.file);
		}
	}
	VEC_FOR_EACH(&limits->all, limit) {
		for (size_t i = 0; i < DISK_RATES; i++) {
			struct rate_limit *rate = &limit->rates[i];
			double counter = read_field(limit, fields[lineage->is_v1][i].counter, 0);

			rate->per_second =
				read_field(limit, fields[lineage->is_v1][i].limit, INFINITY);
			if (!is_first)
				add_slice(rate, counter,
					  (double)(now_ns - limits->last_ns) / NSEC_PER_SEC);
			rate->counter = counter;
		}
	}
	limits->last_ns = now_ns;
}
