/* What the user, and then the tool, ask of the probe layer. */
#pragma once

#include "libtrace/cli/word_list.h"

#define DEFAULT_MAX_PROBES 1000

struct probe_finder;
struct stack_options;

struct probe_options {
	const char *pattern, *where;
	const struct probe_finder *finder; /* may be NULL */
	bool is_regex, list, avoids_fentry;
	int64_t max_probes;
	int64_t cpu_plus_one;
	struct word_list columns; /* the values that the tool's program is given */

	/* Timing. Without `until`, a function is timed to its return. */
	bool is_timed;
	const char *until;
	bool same_cpu, on_cpu_only;
	int64_t max_level;
	uint64_t min_duration_ns;

	bool shows_all_columns; /* with none named, all that the probe declares */
	bool takes_stacks, omits_kernel_stacks;
	bool skips_tracer; /* for a tool whose own output could set off the probe */
};

cli_setter probe_options__set_cpu;

/* Call it once the command line is parsed: -U and -K ask for stacks too. */
void probe_options__choose_stacks(struct probe_options *options,
				  const struct stack_options *stacks);

#define ARG_PROBE(options, session_options)                                                        \
	CLI_POSITIONAL("PATTERN", cli__set_string, &(options)->pattern,                            \
		       "FUNC, LIB:FUNC, t:CATEGORY:EVENT or u:LIB:PROBE; * matches anything",      \
		       .required = true, .unless = &(session_options)->check)
#define OPTS_PROBE(options)                                                                        \
	CLI_HEADING("Probes"),                                                                     \
		CLI_FLAG(0, "list", &(options)->list,                                              \
			 "print the matching probes with their arguments"),                        \
		CLI_FLAG('r', "regexp", &(options)->is_regex, "names are regular expressions"),    \
		CLI_STRING(0, "where", "TESTS", &(options)->where,                                 \
			   "only if, say, 'arg3 >= 4096 && comm == \"nginx\"'"),                   \
		CLI_RANGE(0, "max-probes", "N", &(options)->max_probes, 1, 1 << 20,                \
			  "refuse a pattern that matches more (1000)")
#define OPT_PROBE_CPU(options)                                                                     \
	CLI_OPTION('c', "cpu", "N", probe_options__set_cpu, (options), "only on this CPU")

/* BCC's probe tools take these as options, and not all by the same letter. */
#define OPT_DURATION(letter, schedule)                                                             \
	CLI_DURATION(letter, "duration", &(schedule)->duration_ns,                                 \
		     "how long to trace, such as 0.5, 30 or 5m (until Ctrl-C)")
#define OPT_INTERVAL(schedule)                                                                     \
	CLI_DURATION('i', "interval", &(schedule)->interval_ns,                                    \
		     "time between reports (one, at the end)")
#define OPT_NO_SOURCE(letter)                                                                      \
	CLI_OPTION(letter, "debug", NULL, NULL, NULL, NULL,                                        \
		   .refusal = "use 'bpftool prog dump' on the running tool")
