/* --per-service and --label. */
#pragma once

#include "libtrace/cli/cli.h"
#include "libtrace/io/labels.h"

#define MAX_FIXED_LABELS 16

struct label_options {
	bool per_service;
	struct labels fixed; /* in the order of their keys */
};

cli_setter label_options__add;

#define OPT_PER_SERVICE(options)                                                                   \
	CLI_FLAG(0, "per-service", &(options)->per_service,                                        \
		 "keep apart each container, else unit, else cgroup")
#define OPT_LABEL(options)                                                                         \
	CLI_OPTION(0, "label", "KEY=VALUE", label_options__add,                                    \
		   CLI_DEST(struct label_options, options), "add a fixed label; may be repeated")
/* Takes &session_options.labels. */
#define OPTS_LABELS(options) OPT_PER_SERVICE(options), OPT_LABEL(options)
