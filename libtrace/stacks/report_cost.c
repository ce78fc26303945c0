#include "libtrace/stacks/report_cost.h"

#include <libgen.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "libtrace/base/hash.h"
#include "libtrace/base/mem.h"
#include "libtrace/profile/flame_graph.h"
#include "libtrace/stacks/tally.h"

/* Its place in the merge and in the sort, and its thread's text. */
#define RECORD_BYTES 256
/* A node, and where the page lists it. */
#define BOX_BYTES (sizeof(struct flame_node) + 12)

/* The pages of such a file are charged to the writer's cgroup, and cannot be dropped. */
static bool is_in_memory(const struct output *output)
{
	bool is_stdout = output__is_stdout(output);
	OWNED_MEM char *copy = mem__strdup(is_stdout ? "/proc/self/fd/1" : output__name(output));
	struct statfs filesystem;
	struct stat status;
	bool exists = stat(copy, &status) == 0;

	if ((exists && !S_ISREG(status.st_mode)) ||
	    statfs(exists ? copy : dirname(copy), &filesystem))
		return false;
	return filesystem.f_type == TMPFS_MAGIC || (uint32_t)filesystem.f_type == RAMFS_MAGIC;
}

struct report_cost report_cost__of(const struct output *output)
{
	struct report_cost cost = { .per_frame = 3,
				    .copies = is_in_memory(output),
				    .line_bytes = 64,
				    .paths = TABLE_OF(uint64_t, bool) };

	switch (output__format(output)) {
	case FORMAT_SVG:
	case FORMAT_HTML:
		cost.per_box = BOX_BYTES + 8 * cost.copies;
		cost.per_frame = cost.copies = 0;
		break;
	case FORMAT_PPROF:
		cost.copies = 0;
		break;
	case FORMAT_JSON:
		/* Lines for a file are gathered, in a buffer that doubles, and appended at once. */
		cost.copies += output__is_stdout(output) ? 0 : 2;
		cost.line_bytes = 320;
		cost.field_bytes = 64;
		break;
	case FORMAT_FOLDED:
		cost.field_bytes = 1;
		break;
	default:
		cost.field_bytes = 32;
	}
	return cost;
}

void report_cost__done(struct report_cost *cost)
{
	table__done(&cost->paths);
}

/* A flame graph merges threads of one name, and all the moments of a heat map. */
static bool is_new_path(struct report_cost *cost, struct tally_key key)
{
	bool added;

	key.task.tgid = key.task.tid = key.waker.tgid = key.waker.tid = 0;
	key.tag = 0;
	table__insert(&cost->paths, &(uint64_t){ hash__bytes(&key, sizeof(key)) }, &added);
	return added;
}

size_t report_cost__add(struct report_cost *cost, const struct tally_key *key, size_t frames,
			size_t name_bytes)
{
	size_t per_box = cost->per_box && (!key || is_new_path(cost, *key)) ? cost->per_box : 0;

	return RECORD_BYTES + frames * (cost->per_frame + per_box) +
	       cost->copies * (cost->line_bytes + frames * cost->field_bytes + name_bytes);
}
