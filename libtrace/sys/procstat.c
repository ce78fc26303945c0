#include "libtrace/sys/procstat.h"

#include <stdlib.h>
#include <string.h>

bool procstat__parse(FILE *file, struct procstat *ret_stat)
{
	char text[1024];

	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';

	/* The name may hold anything, brackets and newlines included. */
	char *name = strchr(text, '('), *rest = strrchr(text, ')');

	if (!name || !rest || rest < name)
		return false;
	*rest++ = '\0';
	snprintf(ret_stat->comm, sizeof(ret_stat->comm), "%.15s", name + 1);
	for (int i = PROCSTAT_STATE; i < PROCSTAT_FIELDS; i++) {
		const char *word = strtok_r(rest, " \n", &rest);

		if (!word)
			return false;
		if (i == PROCSTAT_STATE)
			ret_stat->state = word[0];
		ret_stat->numbers[i] = strtoull(word, NULL, 10);
	}
	return true;
}
