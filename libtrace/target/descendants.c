#include "libtrace/target/descendants.h"

#include <glob.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/procstat.h"

#define PROCSTAT_PARENT 4

struct kinship {
	uint32_t tgid, parent;
};

struct table descendants__list(const struct id_list *tgids)
{
	struct table found = TABLE_OF(uint32_t, bool);
	OWNED_VEC VEC(struct kinship) all = {};
	glob_t files;

	VEC_FOR_EACH(&tgids->ids, tgid)
		table__insert(&found, tgid, NULL);
	if (glob("/proc/[0-9]*/stat", GLOB_NOSORT, NULL, &files))
		return found;
	for (char **path = files.gl_pathv; *path; path++) {
		uint32_t tgid = strtoul(*path + strlen("/proc/"), NULL, 10);
		OWNED_FILE FILE *file = fopen(*path, "re");
		struct procstat line;

		if (file && procstat__parse(file, &line) && tgid != (uint32_t)getpid())
			VEC_PUSH(&all, (struct kinship){ tgid, line.numbers[PROCSTAT_PARENT] });
	}
	globfree(&files);
	/* Numbers wrap, so a child may come before its parent. */
	for (size_t count_before = 0; count_before != found.count;) {
		count_before = found.count;
		VEC_FOR_EACH(&all, process) {
			if (table__find(&found, &process->parent))
				table__insert(&found, &process->tgid, NULL);
		}
	}
	return found;
}

void descendants__explain_nothing(const struct target_options *options, const char *note)
{
	struct table family = TABLE_OF(uint32_t, bool);

	if (options->tgids.ids.count && !options->children)
		family = descendants__list(&options->tgids);
	VEC_FOR_EACH(&options->tgids.ids, tgid)
		table__remove(&family, tgid);
	if (family.count)
		log_warn(
			"nothing was seen, but -p leaves out the target's children (%zu now); add --children",
			family.count);
	else
		log_note("%s", note);
	table__done(&family);
}
