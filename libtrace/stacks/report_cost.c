#include "libtrace/stacks/report_cost.h"

#include <libgen.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "libtrace/base/hash.h"
#include "libtrace/base/mem.h"
#include "libtrace/profile/stack_output.h"
#include "libtrace/stacks/tally.h"

/* Its place in the merge and in the sort, and its thread's text. */
#define RECORD_BYTES 256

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

/* The writers work one after another, but what they have written adds up. */
struct report_cost report_cost__of(const struct outputs *outputs)
{
	struct report_cost cost = { .paths = TABLE_OF(uint64_t, bool) };
	size_t most_per_frame = 0, most_per_box = 0;

	VEC_FOR_EACH(&outputs->all, output) {
		const struct stack_format *format = stack_format__of(*output);
		/* A buffer that grows may be copied. */
		size_t copies = is_in_memory(*output) + 2 * output__gathers_in_memory(*output);

		most_per_frame = MAX(most_per_frame, format->per_frame);
		most_per_box = MAX(most_per_box, format->per_box);
		cost.per_record += copies * format->line_bytes;
		cost.per_frame += copies * format->field_bytes;
		cost.per_box += copies * format->box_bytes;
		cost.name_copies += copies * format->repeats_names;
	}
	cost.per_frame += most_per_frame;
	cost.per_box += most_per_box;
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

	key.task.tgid = key.task.tid = key.peer.tgid = key.peer.tid = 0;
	key.tag = 0;
	table__insert(&cost->paths, &(uint64_t){ hash__bytes(&key, sizeof(key)) }, &added);
	return added;
}

size_t report_cost__add(struct report_cost *cost, const struct tally_key *key, size_t frames,
			size_t name_bytes)
{
	size_t per_box = cost->per_box && (!key || is_new_path(cost, *key)) ? cost->per_box : 0;

	return RECORD_BYTES + cost->per_record + frames * (cost->per_frame + per_box) +
	       cost->name_copies * name_bytes;
}
