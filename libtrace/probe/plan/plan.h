/* Turns the options into sites to attach to, and into the program's configuration. */
#pragma once

#include "libtrace/probe/plan/options.h"
#include "libtrace/probe/points/points.h"
#include "libtrace/probe/values/values.h"

enum attach_method {
	ATTACH_PERF,	   /* a perf event for each kprobe or uprobe */
	ATTACH_KPROBES,	   /* all in one link */
	ATTACH_UPROBES,	   /* a link for each file and process */
	ATTACH_SHARED,	   /* a few events in tracefs for all: uprobe_events.h */
	ATTACH_TRAMPOLINE, /* fentry or fexit, for a single function */
	ATTACH_RAW,	   /* a single tracepoint, whose fields are not wanted */
	ATTACH_TRACEPOINT,
	ATTACH_METHODS,
};

/* The sites of one end of a pair. With no pairing, a second side has only loops' jumps. */
struct probe_side {
	struct probe_points *points;
	const struct probe_point_list *places;
	VEC(uint32_t) sites; /* of each place */
	enum attach_method method;
	bool is_return;
	bool reads_arguments;
};

struct probe_plan {
	const struct probe_options *options;
	struct probe_points *points, *until_points;
	struct where where;
	struct wanted_value tests[PROBE_MAX_TESTS], columns[PROBE_MAX_COLUMNS];

	struct probe_side sides[2];
	size_t side_count;
	VEC(struct probe_site) sites;
	VEC(const char *) functions; /* by probe_site.function */
	struct table function_indexes;
	size_t site_room, function_room; /* to which those may grow during the run */
	struct probe_config config;
};

#define FOR_EACH_SIDE(plan, side)                                                                  \
	for (__typeof__((plan)->sides + 0) side = (plan)->sides;                                   \
	     side < (plan)->sides + (plan)->side_count; side++)

/* Refuses probes that run in interrupts, whose work is not that of the task they find running. */
int probe_plan__check_services(const struct probe_plan *plan, bool per_service);

/*
 * Call it before making the session: it needs no privilege, and reports mistakes of syntax. With
 * --list it prints the probes, and returns CLI_FINISHED. --check with no pattern is given one.
 */
int probe_plan__new(struct probe_options *options, const struct target_options *targets,
		    struct probe_plan **ret_plan);
void probe_plan__free(struct probe_plan *plan);
DEFINE_OWNED(probe_plan, probe_plan__free)

/* Finds the probes and their values. Reports its failure. */
int probe_plan__make(struct probe_plan *plan, const struct target_options *targets);
/* Its first step, in sides.c: the places of each side, and how they are attached. */
int probe_plan__find_sides(struct probe_plan *plan, const struct target_options *targets);

bool probe_plan__pairs_user_calls(const struct probe_plan *plan);
bool probe_plan__follows(const struct probe_plan *plan);
/* Whether the points that follow their target are attached by ATTACH_SHARED. */
bool probe_plan__has_tickets(const struct probe_plan *plan);
/* Whether any point has a semaphore as semaphores.h describes. */
bool probe_plan__has_shadows(const struct probe_plan *plan);
/* Adds the points and sites of another file. It fails with -ENOSPC, unreported, past the room. */
int probe_plan__add_file(struct probe_plan *plan, struct probe_points *points,
			 const struct binary *binary);
