/* tracewell: every tool in one program. Its own name chooses one, or else its first argument. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "libtrace/cli/cli.h"

/* The build defines EACH_TOOL from the files of this folder. */
#define TOOL(name) extern const struct cli name##_tool;
EACH_TOOL
#undef TOOL

static const struct tool {
	char *name;
	const struct cli *cli;
} tools[] = {
#define TOOL(name) { #name, &name##_tool },
	EACH_TOOL
#undef TOOL
};

static const struct tool *find_tool(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(tools); i++) {
		if (strcmp(name, tools[i].name) == 0)
			return &tools[i];
	}
	return NULL;
}

int main(int argc, char **argv)
{
	const struct tool *tool = find_tool(program_invocation_short_name);

	if (!tool && argc > 1) {
		tool = find_tool(*++argv);
		argc--;
	}
	if (!tool) {
		for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
			printf("%-12s %s\n", tools[i].name, tools[i].cli->summary);
		return 2;
	}
	program_invocation_short_name = tool->name;
	return cli__main(tool->cli, argc, argv);
}
