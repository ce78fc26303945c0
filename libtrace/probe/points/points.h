/* The places that a probe's pattern matches. Every function reports its own failure. */
#pragma once

#include "bpf/abi/probe/probe.h"
#include "libtrace/target/targets.h"
#include "libtrace/probe/points/binary.h"
#include "libtrace/probe/points/matcher.h"
#include "libtrace/probe/values/prototypes.h"

/* Its strings are in the set's pool. */
struct probe_point {
	const char *name;     /* as reports show it; several points may share one */
	const char *symbol;   /* a function's full name as linked, or a tracepoint's own */
	const char *operands; /* a USDT probe's */
	uint64_t address;     /* a kernel function's, or 0; a user probe's link-time address */
	uint64_t offset, semaphore_offset; /* in the file */
	const struct binary *binary;
	uint32_t tgid;	    /* 0 for every process, or for those that are followed */
	uint8_t site_flags; /* enum probe_site_flag */
	uint8_t tag;	    /* a finder's own */
	bool is_exit;
};

/* A VEC. */
struct probe_point_list {
	struct probe_point *items;
	size_t count, capacity;
};

struct probe_points;

/* Takes the place of the pattern, for a tool that knows which user functions it needs. */
struct probe_finder {
	/*
	 * The file to probe in a process, named as for binary__find(), for the caller to free. With
	 * a tgid of 0, the one that the command is likely to use. If this is NULL, the probe's text
	 * names the file.
	 */
	char *(*name_file)(void *context, struct target_files *files, uint32_t tgid);
	/* Adds to `all` and to `exits`, which are attached first. */
	void (*add_file)(void *context, struct probe_points *points, const struct binary *binary);
	void *context;
};

struct probe_points {
	const char *text; /* the probe as the user wrote it */
	struct probe_spec spec;
	struct matcher matcher;
	const struct probe_finder *finder; /* may be NULL */
	struct probe_point_list all;
	struct probe_point_list exits; /* of user functions, and their jumps back to the entry */

	struct pool strings;
	int tracefs_fd; /* or why it could not be opened */
	struct prototypes prototypes;
	struct target_files *files;
	VEC(struct binary *) binaries;
	const char *indirect_function; /* one that matched, but whose versions cannot be found */
	const char *unsafe_function;   /* one that matched, but has no place for a probe */
	/* The target's processes come and go, so points are of a file: see follower.h. */
	bool follows;
};

/* Parses the text, which is borrowed. Returns 0 or CLI_BAD_USAGE. */
int probe_points__new(const char *text, bool is_regex, struct probe_points **ret_points);
void probe_points__free(struct probe_points *points);
DEFINE_OWNED(probe_points, probe_points__free)

/* Finds at least one point, or fails with the nearest names; with a finder, silently: -ENODATA. */
int probe_points__find(struct probe_points *points, const struct target_options *targets);

/* A line for each name, sorted, as a probe that can be pasted followed by its arguments. */
int probe_points__list(struct probe_points *points, FILE *out);

/* Whether each process may need a file of another name. */
bool probe_points__vary_by_process(const struct probe_points *points);
/* That name, for the caller to free. */
char *probe_points__name_file(const struct probe_points *points, uint32_t tgid);

/* Adds whatever matches in one more file. */
void probe_points__add_file(struct probe_points *points, const struct binary *binary);

/*
 * Adds the exits of the user functions from all.items[first] on, and flags their entries. An exit
 * whose offset is 0 has no place yet: see return_sites.h.
 */
void probe_points__add_exits(struct probe_points *points, size_t first);
/* Where ends are not wanted: adds only the jumps of a loop that begins at its function's entry. */
void probe_points__add_loops(struct probe_points *points, size_t first);

int probe_points__describe(struct probe_points *points, const struct probe_point *point,
			   struct probe_arguments *ret_arguments);
/* The number by which perf knows a tracepoint, or a negative errno that is not reported. */
int probe_points__tracepoint_id(const struct probe_points *points, const struct probe_point *point);

/* The finders behind probe_points__find(). They add what the matcher accepts. */
int probe_points__add_kernel_functions(struct probe_points *points);
int probe_points__add_tracepoints(struct probe_points *points);
void probe_points__add_user_functions(struct probe_points *points, const struct binary *binary);
void probe_points__add_usdt(struct probe_points *points, const struct binary *binary);

void probe_point__describe_usdt(const struct probe_point *point, struct probe_arguments *arguments);
void probe_points__describe_function(struct probe_points *points, const struct probe_point *point,
				     struct probe_arguments *arguments);
