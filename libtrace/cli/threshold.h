/* --slower MS, which may also be given a unit. */
#pragma once

#include "libtrace/cli/cli.h"

struct threshold {
	bool is_given;
	uint64_t ns;
};

cli_setter threshold__set;

#define OPT_SLOWER(dest, help, ...)                                                                \
	CLI_OPTION(0, "slower", "MS", threshold__set, CLI_DEST(struct threshold, dest), help,      \
		   __VA_ARGS__)
