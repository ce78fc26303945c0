/* Attaches the programs of bpf/lib/probe/probe.bpf.h to a plan's sites. */
#pragma once

#include <bpf/libbpf.h>

#include "libtrace/probe/attach/links.h"
#include "libtrace/probe/plan/plan.h"

struct shared_event {
	int id; /* as uprobe_events.h gives it */
	uint32_t number;
};

/* A VEC. */
struct event_ids {
	struct shared_event *items;
	size_t count, capacity;
};

/* What to attach of the points that follow their target. */
struct attach_request {
	const struct binary *binary;
	struct event_ids *ret_events; /* under ATTACH_SHARED, to be given tickets */
	uint32_t tgid;		      /* otherwise, the one process */
	uint64_t owner;
	bool is_repeated; /* so the points that are left out have been reported */
};

/* Before loading: turns on only the programs that the plan needs. */
int probe_links__choose_programs(const struct probe_plan *plan, const struct bpf_object *object);
/* Tells the programs of the sites from `first` on. */
int probe_plan__store_sites(const struct probe_plan *plan, const struct bpf_object *object,
			    size_t first);
/*
 * Attaches the points that do not follow their target. Those that the kernel refuses are left out
 * with a warning, unless it refuses them all.
 */
int probe_links__attach(struct probe_links *links, const struct probe_plan *plan,
			const struct bpf_object *object);
/* The same for one file's points that do. -ESRCH is not reported. */
int probe_links__attach_file(struct probe_links *links, const struct probe_plan *plan,
			     const struct bpf_object *object, const struct attach_request *request);
/* Undoes that under ATTACH_SHARED, once no process has a ticket, and empties the list. */
void probe_links__remove_events(struct probe_links *links, const struct bpf_object *object,
				uint64_t owner, struct event_ids *events);
/* Under ATTACH_UPROBES, cleans the processes that have forked from the probed ones. */
void probe_links__sweep(struct probe_links *links, const struct probe_plan *plan,
			const struct bpf_object *object);
/*
 * Gives a SITE_IN_CALLER site one more place, which is released with the point's process. Returns
 * 0, or a negative errno that is not reported.
 */
int probe_links__attach_return(struct probe_links *links, const struct probe_plan *plan,
			       const struct bpf_object *object, struct probe_point point,
			       uint32_t site);
