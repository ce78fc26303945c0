/* tracewell: every tool in one program. Its own name chooses one, or else its first argument. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "libtrace/cli/cli.h"
#include "libtrace/cli/completion.h"

/* The build lists the files of this folder. */
#define TOOL(name) extern const struct cli name##_tool;
#include "each_tool.h"
#undef TOOL

static const struct named_tool tools[] = {
#define TOOL(name) { #name, &name##_tool },
#include "each_tool.h"
#undef TOOL
	{},
};

static bool wants_help;
static enum shell shell = SHELL_NONE;

static void list_tools(void)
{
	puts("usage: tracewell TOOL [ARGUMENT...]\n\n"
	     "Small Linux tracing tools. Each has --help and a man page.\n\n"
	     "Tools (start with the first two for slow requests, the next two for a slow host):");
	for (const struct named_tool *tool = tools; tool->name; tool++)
		printf("  %-12s %s\n", tool->name, tool->cli->question ?: tool->cli->summary);
	puts("\nGeneral:\n"
	     "  -V, --version                print the version\n"
	     "  -h, --help                   print this help");
}

static int run(void)
{
	if (wants_help || shell == SHELL_NONE)
		list_tools();
	else
		completion__print_program(shell, tools, stdout);
	return 0;
}

static const char *refuse_tool(const struct cli_option *row, const char *value)
{
	return "one that --help lists, as the first argument";
}

static const struct cli program = {
	.options =
		(const struct cli_option[]){
			CLI_POSITIONAL("TOOL", refuse_tool, NULL, NULL),
			CLI_FLAG('h', "help", &wants_help, NULL, .alias = "usage"),
			CLI_WORD(0, "emit-completion", "SHELL", &shell, shell_names, NULL),
			{},
		},
	.run = run,
};

static const struct named_tool *find_tool(const char *name, const char *suffix)
{
	for (const struct named_tool *tool = tools; tool->name; tool++) {
		size_t length = strlen(tool->name);

		if (strncmp(name, tool->name, length) == 0 && strcmp(name + length, suffix) == 0)
			return tool;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	const char *own_name = program_invocation_short_name;
	const struct named_tool *tool =
		find_tool(own_name, "") ?: find_tool(own_name, TOOL_ALIAS_SUFFIX);

	if (tool)
		return cli__main(tool->name, tool->cli, argc, argv);
	tool = argc > 1 ? find_tool(argv[1], "") : NULL;
	if (tool)
		return cli__main(tool->name, tool->cli, argc - 1, argv + 1);
	return cli__main("tracewell", &program, argc, argv);
}
