#pragma once

#include <stdbool.h>

#include "libtrace/cli/cli.h"

struct symbol_options {
	bool inlines;
	bool lines;
	bool debuginfod;
};

#define OPTS_SYMBOLS(options)                                                                      \
	CLI_FLAG(0, "inline", &(options)->inlines, "show inlined functions (needs debug info)"),   \
		CLI_FLAG(0, "lines", &(options)->lines,                                            \
			 "show source lines (native code needs DWARF)"),                           \
		CLI_FLAG(0, "debuginfod", &(options)->debuginfod,                                  \
			 "fetch missing debug files from the servers in DEBUGINFOD_URLS")
