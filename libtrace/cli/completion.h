/* Shell completion scripts, made from a tool's rows. */
#pragma once

#include <stdio.h>

#include "libtrace/cli/cli.h"

/* Debian's package also installs each tool under this longer name. */
#define TOOL_ALIAS_SUFFIX "-tracewell"

enum shell {
	SHELL_NONE = -1,
	SHELL_BASH,
	SHELL_ZSH
};

extern const char *const shell_names[];

struct named_tool {
	const char *name;
	const struct cli *cli;
};

void completion__print(enum shell shell, const char *tool, const struct cli *cli, FILE *out);
/* For `tracewell TOOL ...`. The list ends with {}. */
void completion__print_program(enum shell shell, const struct named_tool *tools, FILE *out);
