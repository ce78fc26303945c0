/* The part that gathers the evidence of one window, assesses it and writes the checklist. */
#pragma once

#include "libtrace/block/block.h"
#include "libtrace/hist/hist_collector.h"
#include "libtrace/net/retransmits.h"
#include "libtrace/use/unwanted.h"

struct survey_traces {
	const char *obstacle; /* why there are none, in a few words; else NULL */
	struct hist_collector *waits, *requests;
	struct block_layer *block_layer;
	struct retransmits *retransmits;
	struct unwanted_frames_bpf unwanted;
};

struct survey_options {
	struct target_options target; /* a cgroup, container, pod or unit to check too, if any */
	bool per_service;
};

struct survey;

/*
 * The session's writers must be checklist_writers. Reports its failure.
 * Make it the last part: it then sees every probe attached, and the window's end at once.
 */
struct survey *survey__new(struct session *session, const struct survey_traces *traces,
			   const struct survey_options *options);

/* False if the run got no further than its probes. */
bool survey__has_begun(const struct survey *survey);
