#include "libtrace/sys/cpus.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"

#define MAX_CPUS 65536

static int read_last_number(const char *path, uint64_t *ret_number)
{
	OWNED_FILE FILE *file = fopen(path, "re");
	char line[4096], *rest = NULL;
	const char *last = "";

	if (!file || !fgets(line, sizeof(line), file))
		return -ENOENT;
	for (char *word = strtok_r(line, ",-\n", &rest); word; word = strtok_r(NULL, ",-\n", &rest))
		last = word;
	return parse__u64(last, ret_number);
}

int cpus__limit(const char *list_path)
{
	uint64_t highest;

	if (read_last_number(list_path, &highest))
		return (int)MAX(sysconf(_SC_NPROCESSORS_CONF), 1);
	return (int)MIN(highest, MAX_CPUS - 1) + 1;
}

int cpus__expected(void)
{
	int present = cpus__limit(CPUS_PRESENT_PATH), possible = cpus__limit(CPUS_POSSIBLE_PATH);

	return MIN(2 * present, possible);
}

uint64_t cpus__max_sample_rate_hz(void)
{
	uint64_t rate_hz = UINT64_MAX;

	read_last_number("/proc/sys/kernel/perf_event_max_sample_rate", &rate_hz);
	return rate_hz;
}
