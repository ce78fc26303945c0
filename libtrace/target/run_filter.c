#include "libtrace/target/run_filter.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/cli/given.h"

/* A long option means the same in every tool. */
static const char *const narrowing_options[] = {
	"--children", "--cgroup", "--container", "--pod",  "--unit", "--comm",
	"--disk",     "--netns",  "--ipv4",	 "--ipv6", "--addr", "--port"
};

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void add_names(const struct id_list *list, const char *option, struct output *output)
{
	OWNED_MEM char(*names)[COMM_SIZE] = mem__alloc(list->ids.count + 1, sizeof(*names));

	for (size_t i = 0; i < list->ids.count; i++) {
		OWNED_MEM char *path = mem__printf("/proc/%u/comm", list->ids.items[i]);
		OWNED_FILE FILE *file = fopen(path, "re");

		if (file && fgets(names[i], sizeof(*names), file))
			*strchrnul(names[i], '\n') = '\0';
	}
	qsort(names, list->ids.count, sizeof(*names), compare_names);
	for (size_t i = 0; i < list->ids.count; i++) {
		if (!i || strcmp(names[i], names[i - 1]) != 0)
			output__add_filter(output, option, names[i]);
	}
}

void run_filter__describe(const struct target_options *targets, struct output *output)
{
	const struct given_option *given;

	if (output__format(output) != FORMAT_PROMETHEUS)
		return;
	output__add_filter(output, "", NULL);
	add_names(&targets->tgids, "--pid", output);
	add_names(&targets->tids, "--tid", output);
	for (size_t i = 0; i < ARRAY_SIZE(narrowing_options); i++) {
		for (size_t index = 0; (given = given__option(index)); index++) {
			if (given->name && strcmp(given->name, narrowing_options[i] + 2) == 0)
				output__add_filter(output, narrowing_options[i], given->value);
		}
	}
	/* It narrows nothing, but a service's series grow only during such runs. */
	for (size_t index = 0; (given = given__option(index)); index++) {
		if (given->name && strcmp(given->name, "per-service") == 0)
			output__add_filter(output, "--per-service", NULL);
	}
	if (targets->command)
		output__add_filter(output, "--", basename(targets->command[0]));
}
