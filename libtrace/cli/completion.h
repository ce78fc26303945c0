/* Shell completion scripts, made from a tool's rows. */
#pragma once

#include <stdio.h>

#include "libtrace/cli/cli.h"

void completion__print_bash(const char *tool, const struct cli_option *rows, FILE *out);
void completion__print_zsh(const char *tool, const struct cli_option *rows, FILE *out);
