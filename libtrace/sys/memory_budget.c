#include "libtrace/sys/memory_budget.h"

#include <fcntl.h>
#include <stdatomic.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/memory_room.h"

#define LAST_RESORT_BYTES (1LL << 20)
/* At most this much is allocated between two looks at the limits. */
#define MAX_UNWATCHED_BYTES (64LL << 20)

static struct memory_limits limits;
static _Atomic int64_t promised_bytes, unwatched_bytes, size_with_room;
static bool has_lost_names, has_told_of_names;

static int64_t own_size(void)
{
	OWNED_FILE FILE *file = fopen("/proc/self/statm", "re");
	char resident[24], shared[24];

	if (!file || fscanf(file, "%*s %23s %23s", resident, shared) != 2)
		return 0;
	return (strtoll(resident, NULL, 10) - strtoll(shared, NULL, 10)) * getpagesize();
}

/*
 * The last line of defence, for whatever has no way to make do with less. A tool that is not
 * growing is not to blame, and goes on: a shortage may be just what it is there to watch.
 */
static bool may_allocate(size_t size)
{
	int64_t bytes = (int64_t)MIN(size, (size_t)INT64_MAX / 4);

	if (atomic_fetch_sub(&unwatched_bytes, bytes) >= bytes)
		return true;

	int saved_errno = errno;
	int64_t room = memory_limits__room(&limits, bytes + 2 * MAX_UNWATCHED_BYTES).bytes;
	int64_t left = room - bytes - LAST_RESORT_BYTES, new_size = own_size() + bytes;

	errno = saved_errno;
	unwatched_bytes = MAX(MIN(left / 2, MAX_UNWATCHED_BYTES), LAST_RESORT_BYTES / 4);
	if (left >= 0 || !size_with_room)
		size_with_room = new_size;
	return left >= 0 || new_size <= size_with_room + LAST_RESORT_BYTES / 2;
}

void memory_budget__start(void)
{
	static bool has_started;

	if (has_started)
		return;
	has_started = true;
	memory_limits__find(&limits, "/proc");
	may_allocate(1);
	mem__guard(may_allocate);

	/* There a high score would draw a shortage elsewhere on the host onto our neighbours. */
	if (memory_limits__kill_as_group(&limits))
		return;

	OWNED_FD int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (score >= 0)
		dprintf(score, "1000");
}

int64_t memory_budget__spare(int64_t enough)
{
	int64_t set_aside = MEMORY_MARGIN_BYTES + promised_bytes;

	return memory_limits__room(&limits, enough + set_aside).bytes - set_aside;
}

/* It may take half of the margin, so that a report made for want of memory still has names. */
bool memory_budget__allows(size_t bytes)
{
	return memory_budget__spare((int64_t)bytes) >= (int64_t)bytes - MEMORY_MARGIN_BYTES / 2;
}

void memory_budget__promise(size_t bytes)
{
	promised_bytes += (int64_t)bytes;
}

void memory_budget__forget_promises(void)
{
	promised_bytes = 0;
}

const char *memory_budget__tightest(void)
{
	static char text[PATH_MAX + 8];
	size_t length = memory_limits__room(&limits, INT64_MAX).cgroup_length;

	snprintf(text, sizeof(text), "cgroup %.*s", (int)length, limits.cgroup);
	return length ? text : "the host";
}

void memory_budget__note_lost_names(void)
{
	has_lost_names = true;
}

bool memory_budget__take_lost_names(void)
{
	bool is_news = has_lost_names && !has_told_of_names;

	has_told_of_names = has_lost_names;
	return is_news;
}
