#include "libtrace/sys/procinfo.h"

#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"

/* Counted from the state, which follows the name. */
#define START_TIME_FIELD 20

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

static bool parse_stat(FILE *file, struct procinfo *info)
{
	char text[1024];

	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';

	/* The name may hold anything, brackets and newlines included. */
	const char *field = strrchr(text, ')');

	info->has_exited = field && field[1] && (field[2] == 'Z' || field[2] == 'X');
	for (int i = 0; field && i < START_TIME_FIELD; i++)
		field = strchr(field + 1, ' ');
	if (field)
		info->start_ns = strtoull(field, NULL, 10) * (NSEC_PER_SEC / sysconf(_SC_CLK_TCK));
	return field;
}

int procinfo__parse(FILE *status, FILE *stat, struct procinfo *ret_info)
{
	struct procinfo info = {};
	bool has_uids = false;

	parse_status(status, &info, &has_uids);
	if (!has_uids || !info.own_tgid || !parse_stat(stat, &info))
		return -EINVAL;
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
