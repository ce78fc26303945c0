/* The snapshot files that a command line names, and its choice among their lines. */
#pragma once

#include "libtrace/cli/cli.h"
#include "libtrace/cli/word_list.h"
#include "libtrace/hist/snapshots.h"
#include "libtrace/hist/snapshot_merger.h"

/* An empty list allows anything. */
struct snapshot_files {
	struct word_list paths;	 /* none, or "-", is standard input */
	uint64_t from_ns, to_ns; /* a snapshot is in the range if its start is; 0 is open */
	struct word_list hosts, tools;
	struct word_list groups; /* NAME=VALUE; any of the values given for each name */
};

cli_setter snapshot_files__set_time, snapshot_files__add_group;
/* For --by; the destination is a struct merge_rule. */
cli_setter snapshot_files__set_by;
/* Reports a name in --by that no snapshot had. */
int snapshot_files__check_by(const struct merge_rule *rule, const bool *label_seen);

#define OPTS_TIME_RANGE(from_ns, to_ns)                                                            \
	CLI_OPTION(0, "from", "TIME", snapshot_files__set_time, from_ns,                           \
		   "those that began at or after TIME: '2026-01-31 12:00', or 2h for ago",         \
		   .alias = "since"),                                                              \
		CLI_OPTION(0, "to", "TIME", snapshot_files__set_time, to_ns,                       \
			   "those that began before TIME", .alias = "until")

#define OPTS_SNAPSHOT_FILES(files)                                                                 \
	CLI_POSITIONAL("file", word_list__add, &(files)->paths,                                    \
		       "snapshots from -j or -o FILE.jsonl (standard input)", .repeated = true),   \
		CLI_HEADING("Which snapshots (the last three may be repeated)"),                   \
		OPTS_TIME_RANGE(&(files)->from_ns, &(files)->to_ns),                               \
		CLI_OPTION(0, "host", "NAME", word_list__add, &(files)->hosts,                     \
			   "those of this host; * and ? match as in the shell"),                   \
		CLI_OPTION(0, "tool", "NAME", word_list__add, &(files)->tools,                     \
			   "those of this tool"),                                                  \
		CLI_OPTION(0, "group", "NAME=VALUE", snapshot_files__add_group, &(files)->groups,  \
			   "those of this group or label, such as disk=sda")

/*
 * Hands over each chosen snapshot once. One of another group is handed over
 * empty, since it shows that its interval was observed. Warns of skipped lines. Reports its
 * failure, as the handler must its own. A file with no usable line is one, and so is choosing
 * nothing.
 */
int snapshot_files__read(const struct snapshot_files *files, struct pool *pool,
			 snapshot_handler *handle, void *context);
