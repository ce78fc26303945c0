#include "libtrace/sym/sandbox.h"

#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/memory_budget.h"

#define MAX_ADDED_BYTES (4LL << 30)
#define NOBODY 65534

static void lower_limit(int resource, rlim_t soft, rlim_t hard)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_max = MIN(hard, limit.rlim_max);
		limit.rlim_cur = MIN(soft, limit.rlim_max);
		setrlimit(resource, &limit);
	}
}

/* What RLIMIT_DATA counts. */
static uint64_t data_bytes(const char *statm_path)
{
	OWNED_FILE FILE *sizes = fopen(statm_path, "re");
	char pages[24];

	if (!sizes || fscanf(sizes, "%*s %*s %*s %*s %*s %23s", pages) != 1)
		return 0;
	return strtoull(pages, NULL, 10) * getpagesize();
}

static void drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	syscall(SYS_capset, &header, none);
}

struct sandbox sandbox__plan(void)
{
	/* The other half is for what this process keeps meanwhile. */
	int64_t added = memory_budget__spare(2 * MAX_ADDED_BYTES) / 2;
	/* Under a sanitizer, this is terabytes of address space. */
	uint64_t inherited = data_bytes("/proc/self/statm");

	return (struct sandbox){
		.max_data_bytes = inherited ? inherited + MIN(MAX(added, 0), MAX_ADDED_BYTES) : 0,
		.is_short_of_memory = added < MAX_ADDED_BYTES,
	};
}

void sandbox__enter(const struct sandbox *sandbox, int max_descriptors)
{
	if (sandbox->max_data_bytes)
		lower_limit(RLIMIT_DATA, sandbox->max_data_bytes, sandbox->max_data_bytes);
	mem__guard(NULL);
	/* This keeps libdw from opening the paths that a file names. */
	lower_limit(RLIMIT_NOFILE, 0, max_descriptors);
	if (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY))
		drop_capabilities();
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void sandbox__allow_descriptors(int limit)
{
	lower_limit(RLIMIT_NOFILE, limit, RLIM_INFINITY);
}

bool sandbox__has_room(const struct sandbox *sandbox, pid_t child, uint64_t bytes)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/statm", child);
	return !sandbox->max_data_bytes || data_bytes(path) + bytes < sandbox->max_data_bytes;
}
