#pragma once

#include <stdio.h>

#include "libtrace/cli/cli.h"

/* rows holds the tool's rows, then the common ones. */
void help__print(const struct cli *cli, const struct cli_option *rows, FILE *out);
