/*
 * Ends a run's probing on time, from a thread of its own: the main one may be starting up, naming
 * stacks, or waiting for the reader of its output. It also shows the progress of a long start-up.
 */
#pragma once

#include "libtrace/io/outputs.h"
#include "libtrace/session/schedule.h"
#include "libtrace/target/targets.h"

/* The stages of a run, in order. */
enum run_stage {
	STAGE_PREPARING,
	STAGE_LOADING,
	STAGE_ATTACHING,
	STAGE_RECORDING,
	STAGE_STOPPING,	 /* recording has ended, and what was under way is being collected */
	STAGE_REPORTING, /* the last report may still read what the BPF programs keep up to date */
	STAGE_FINISHED,
};

/* The callbacks come in this order, once at most, and on either thread. */
struct cutoff_plan {
	const struct schedule *schedule;
	const struct target_options *targets;
	uint32_t command_tgid;
	int signal_fd;
	const struct outputs *outputs;
	bool shows_progress;
	void (*stop_recording)(void *context, uint64_t end_ns);
	void (*detach_probes)(void *context); /* not while preparing */
	void (*detach_programs)(void *context);
	void *context;
};

struct cutoff;

/* A signal during a start-up that then takes over a second more ends the process, with a line. */
struct cutoff *cutoff__new(const struct cutoff_plan *plan);
/* Returns once everything is detached. */
void cutoff__free(struct cutoff *cutoff);

/* Returns the monotonic time at which the run entered that stage, which it may have already. */
uint64_t cutoff__enter(struct cutoff *cutoff, enum run_stage stage);
/* When recording ended, or else the present, which is then before its end. */
uint64_t cutoff__now_ns(struct cutoff *cutoff, bool *ret_has_ended);
bool cutoff__has_come(const struct cutoff *cutoff);
