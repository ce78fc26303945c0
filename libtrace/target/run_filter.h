/* Says what narrows a run, in words that stay the same when its target restarts. */
#pragma once

#include "libtrace/io/output.h"
#include "libtrace/target/targets.h"

/* Gives the output its filter, if the format has a use for one. */
void run_filter__describe(const struct target_options *targets, struct output *output);
