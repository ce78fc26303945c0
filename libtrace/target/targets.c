#include "libtrace/target/targets.h"

#include <glob.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"
#include "libtrace/sys/cgroup.h"
#include "libtrace/target/descendants.h"
#include "libtrace/target/target_name.h"

const char *targets__set_ids(const struct cli_option *row, const char *value)
{
	struct id_list *list = row->dest;
	OWNED_MEM char *copy = mem__strdup(value);
	size_t count_before = list->ids.count;
	char *rest = NULL;

	/* Spaces too, for -p "$(pidof NAME)". */
	for (char *word = strtok_r(copy, ", \n", &rest); word;
	     word = strtok_r(NULL, ", \n", &rest)) {
		uint64_t id;

		if (parse__u64(word, &id) || id == 0 || id > INT32_MAX)
			return "ids above 0, separated by commas";
		VEC_PUSH(&list->ids, (uint32_t)id);
	}
	return list->ids.count > count_before ? NULL : "at least one id";
}

bool targets__are_cgroups(const struct target_options *options)
{
	return options->cgroup || options->container || options->pod || options->unit;
}

bool targets__are_named(const struct target_options *options)
{
	return options->tgids.ids.count || options->tids.ids.count ||
	       targets__are_cgroups(options) || options->comm || options->command;
}

static bool has_name(const char *comm_path, const char *name)
{
	OWNED_FILE FILE *file = fopen(comm_path, "re");
	char comm[COMM_SIZE] = "";

	if (file && fgets(comm, sizeof(comm), file))
		comm[strcspn(comm, "\n")] = '\0';
	return strncmp(comm, name, COMM_SIZE - 1) == 0;
}

struct table targets__list_processes(const struct target_options *options)
{
	struct table tgids = TABLE_OF(uint32_t, bool);
	glob_t found;

	if (options->cgroup) {
		OWNED_FD int fd = cgroup__open(options->cgroup);

		return fd < 0 ? tgids : cgroup__members(fd);
	}
	if (targets__are_cgroups(options))
		return target_name__list_processes(options);
	if (options->children)
		return descendants__list(&options->tgids);
	if (!options->comm || glob("/proc/[0-9]*/task/*/comm", GLOB_NOSORT, NULL, &found))
		return tgids;
	for (char **path = found.gl_pathv; *path; path++) {
		uint32_t tgid = strtoul(*path + strlen("/proc/"), NULL, 10);

		if (has_name(*path, options->comm))
			table__insert(&tgids, &tgid, NULL);
	}
	globfree(&found);
	return tgids;
}

static void describe_ids(FILE *text, const char *label, const struct id_list *list,
			 enum id_list_style style)
{
	fprintf(text, style == IDS_BRACKETED ? "%s [" : "%ss ", label);
	VEC_FOR_EACH(&list->ids, id) {
		if (id != list->ids.items)
			fputs(style == IDS_BRACKETED ? ", " : ",", text);
		fprintf(text, "%u", *id);
	}
	if (style == IDS_BRACKETED)
		fputc(']', text);
}

char *targets__describe(const struct target_options *options, enum id_list_style style)
{
	static const char *const kinds[] = {
		[TASKS_ALL] = "all", [TASKS_USER] = "user", [TASKS_KERNEL] = "kernel"
	};
	char *description = NULL;
	size_t size;
	FILE *text = open_memstream(&description, &size);

	if (!text)
		return mem__strdup("the target");
	if (options->tgids.ids.count)
		describe_ids(text, "PID", &options->tgids, style);
	else if (options->tids.ids.count)
		describe_ids(text, "TID", &options->tids, style);
	else if (options->command)
		fprintf(text, "command %s", options->command[0]);
	else
		fprintf(text, "%s threads", kinds[options->kind]);
	if (options->children && options->tgids.ids.count)
		fputs(" and descendants", text);
	if (options->comm)
		fprintf(text, " named %s", options->comm);
	if (options->cgroup)
		fprintf(text, " in cgroup %s", options->cgroup);
	if (options->container)
		fprintf(text, " in container %s", options->container);
	if (options->pod)
		fprintf(text, " in pod %s", options->pod);
	if (options->unit)
		fprintf(text, " in unit %s", options->unit);
	fclose(text);
	return description;
}
