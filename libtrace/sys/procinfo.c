#include "libtrace/sys/procinfo.h"

#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/sys/procstat.h"

static void parse_status(FILE *file, struct procinfo *info, bool *ret_has_uids)
{
	OWNED_MEM char *line = NULL;
	size_t capacity = 0;

	while (getline(&line, &capacity, file) > 0) {
		char *values = strchr(line, '\t');

		if (values && text__starts_with(line, "Uid:")) {
			info->real_uid = strtoul(values, &values, 10);
			info->effective_uid = strtoul(values, NULL, 10);
			*ret_has_uids = true;
		} else if (values && (text__starts_with(line, "Tgid:") ||
				      text__starts_with(line, "NStgid:"))) {
			/* One id for each namespace, outermost first. */
			const char *innermost = strrchr(line, '\t');

			info->tgid = strtoul(values, NULL, 10);
			info->own_tgid = strtoul(innermost, NULL, 10);
			info->is_nested = innermost != values;
		}
	}
}

int procinfo__parse(FILE *status, FILE *stat, struct procinfo *ret_info)
{
	struct procinfo info = {};
	struct procstat line;
	bool has_uids = false;

	parse_status(status, &info, &has_uids);
	if (!has_uids || !info.own_tgid || !procstat__parse(stat, &line))
		return -EINVAL;
	info.has_exited = line.state == 'Z' || line.state == 'X';
	info.start_ns = line.numbers[PROCSTAT_START_TICKS] * (NSEC_PER_SEC / sysconf(_SC_CLK_TCK));
	*ret_info = info;
	return 0;
}

int procinfo__read(uint32_t tid, struct procinfo *ret_info)
{
	OWNED_MEM char *status_path = mem__printf("/proc/%u/status", tid);
	OWNED_MEM char *stat_path = mem__printf("/proc/%u/stat", tid);
	OWNED_FILE FILE *status = fopen(status_path, "re");
	OWNED_FILE FILE *stat = status ? fopen(stat_path, "re") : NULL;

	return stat ? procinfo__parse(status, stat, ret_info) : -errno;
}
