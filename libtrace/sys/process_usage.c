#include "libtrace/sys/process_usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"
#include "libtrace/sys/counters.h"
#include "libtrace/sys/procstat.h"

/* As proc(5) numbers them. */
enum {
	PARENT = 4,
	CHILDREN_MINOR_FAULTS = 11,
	CHILDREN_MAJOR_FAULTS = 13,
	CHILDREN_USER_TICKS = 16,
	CHILDREN_KERNEL_TICKS,
};

bool process_usage__parse(FILE *stat, struct process_usage *ret_usage)
{
	struct procstat line;
	const uint64_t *fields = line.numbers;

	if (!procstat__parse(stat, &line))
		return false;
	*ret_usage = (struct process_usage){
		.start_ticks = fields[PROCSTAT_START_TICKS],
		.parent_tgid = (uint32_t)fields[PARENT],
		.children_faults = fields[CHILDREN_MINOR_FAULTS],
		.used[USAGE_CPU_SECONDS] =
			(double)(fields[PROCSTAT_USER_TICKS] + fields[PROCSTAT_KERNEL_TICKS] +
				 fields[CHILDREN_USER_TICKS] + fields[CHILDREN_KERNEL_TICKS]) /
			(double)sysconf(_SC_CLK_TCK),
		.used[USAGE_MAJOR_FAULTS] =
			(double)(fields[PROCSTAT_MAJOR_FAULTS] + fields[CHILDREN_MAJOR_FAULTS]),
		.used[USAGE_RESIDENT_BYTES] =
			(double)fields[PROCSTAT_RESIDENT_PAGES] * getpagesize(),
		.used[USAGE_DISK_BYTES] = NAN,
	};
	memcpy(ret_usage->comm, line.comm, sizeof(line.comm));
	return true;
}

static bool read_process(const char *proc_path, const char *name, struct process_usage *ret_usage)
{
	OWNED_MEM char *stat_path = mem__printf("%s/%s/stat", proc_path, name);
	OWNED_MEM char *io_path = mem__printf("%s/%s/io", proc_path, name);
	OWNED_FILE FILE *stat = fopen(stat_path, "re");
	OWNED_COUNTERS struct counters io = {};

	if (!stat || !process_usage__parse(stat, ret_usage))
		return false;
	counters__read(&io, AT_FDCWD, io_path, COUNTERS_NAMED);
	ret_usage->used[USAGE_DISK_BYTES] =
		counters__value(&io, "read_bytes", 0) + counters__value(&io, "write_bytes", 0);
	return true;
}

struct table process_usage__read_all(const char *proc_path)
{
	struct table all = TABLE_OF(uint32_t, struct process_usage);
	DIR *directory = opendir(proc_path);

	if (!directory)
		return all;
	for (struct dirent *entry; (entry = readdir(directory));) {
		struct process_usage usage;
		uint64_t number;

		if (parse__u64(entry->d_name, &number) == 0 && number != (uint64_t)getpid() &&
		    read_process(proc_path, entry->d_name, &usage))
			*(struct process_usage *)table__insert(
				&all, &(uint32_t){ (uint32_t)number }, NULL) = usage;
	}
	closedir(directory);
	return all;
}
